// Numbers strings in the order in which they come.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

namespace opwheel::kernels {

using Strings = std::vector<std::string_view>;

class StringTable {
 public:
  static constexpr int32_t kAbsent = -1;

  StringTable() = default;
  // Throws, calling them `name`, if one is no UTF-8 or comes twice.
  StringTable(std::string_view name, const Strings& strings);

  int32_t size() const { return static_cast<int32_t>(starts_.size() - 1); }
  std::string_view operator[](int32_t number) const {
    return {bytes_.data() + starts_[number], starts_[number + 1] - starts_[number]};
  }

  int32_t find(std::string_view string) const {
    return slots_[slot_of(string, hash_of(string))].number;
  }
  // Gives its number, which may be an old one. It must not lie within the table.
  int32_t add(std::string_view string);

 private:
  struct Slot {
    uint32_t hash = 0;
    int32_t number = kAbsent;
  };

  static uint32_t hash_of(std::string_view string) {
    uint64_t hash = string.size(), word = 0;
    const auto mix = [&] {
      hash = (hash ^ word) * 0x9e3779b97f4a7c15;
      hash ^= hash >> 32;
    };
    for (; string.size() >= sizeof word; string.remove_prefix(sizeof word), mix()) {
      std::memcpy(&word, string.data(), sizeof word);
    }
    word = 0;
    for (const uint8_t byte : string) word = word << 8 | byte;
    mix();
    return static_cast<uint32_t>(hash);
  }

  size_t slot_of(std::string_view string, uint32_t hash) const {
    for (size_t i = hash;; ++i) {
      i &= slots_.size() - 1;
      const Slot slot = slots_[i];
      if (slot.number == kAbsent || (slot.hash == hash && (*this)[slot.number] == string)) return i;
    }
  }

  void grow();

  std::vector<char> bytes_;
  std::vector<size_t> starts_{0};
  std::vector<Slot> slots_{Slot{}};  // a power of two, of which under half are taken
};

}  // namespace opwheel::kernels
