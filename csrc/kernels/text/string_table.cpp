#include "kernels/text/string_table.h"

#include <utility>

#include "kernels/text/messages.h"
#include "kernels/text/unicode.h"

namespace opwheel::kernels {

StringTable::StringTable(std::string_view name, const Strings& strings) {
  for (const std::string_view string : strings) {
    const int32_t position = size();
    check_utf8(name, string, position);
    const int32_t number = add(string);
    if (number == position) continue;
    throw std::runtime_error(std::string(name) + " holds " + quoted(string) +
                             " twice, at positions " + std::to_string(number) + " and " +
                             std::to_string(position));
  }
}

int32_t StringTable::add(std::string_view string) {
  if (2 * starts_.size() > slots_.size()) grow();
  const uint32_t hash = hash_of(string);
  Slot& slot = slots_[slot_of(string, hash)];
  if (slot.number == kAbsent) {
    bytes_.resize(starts_.back());  // in case the last one ran out of memory half way
    bytes_.insert(bytes_.end(), string.begin(), string.end());
    starts_.push_back(bytes_.size());
    slot = {hash, size() - 1};
  }
  return slot.number;
}

void StringTable::grow() {
  if (size() >= 1 << 30) throw std::runtime_error("there must be fewer than 2^30 tokens");
  for (const Slot slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
    if (slot.number != kAbsent) slots_[slot_of((*this)[slot.number], slot.hash)] = slot;
  }
}

}  // namespace opwheel::kernels
