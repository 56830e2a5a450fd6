// The nodes of a sample, numbered in the order in which they joined.
#pragma once

#include <vector>

#include "kernels/common/memory.h"
#include "kernels/sampling/graph.h"

namespace opwheel::kernels::sampling {

// In a disjoint set a node may join once for each batch. Memory follows the count of nodes, and not
// their ids: a table by id serves only while it is as small as a hash table would be.
class NodeSet {
 public:
  // Which place edges lead to, of a node that stands several times among the first.
  enum class Repeats { First, Last };

  // Each of `first` gets a place. With `batches`, one for each, the set is disjoint.
  NodeSet(std::vector<int64_t> first, Repeats repeats,
          std::optional<std::vector<int64_t>> batches = {});

  int64_t size() const { return nodes_.size(); }
  const std::vector<int64_t>& nodes() const { return nodes_; }
  const std::vector<int64_t>& batches() const { return batches_; }
  bool is_disjoint() const { return is_disjoint_; }
  // Valid until the next `add`.
  Frontier between(int64_t begin, int64_t end, const int64_t* time_of_batch = nullptr) const {
    return {nodes_.data() + begin, end - begin, is_disjoint_ ? batches_.data() + begin : nullptr,
            time_of_batch};
  }

  // Replaces each of `nodes` by its place. `batches` is null unless the set is disjoint.
  void add(int64_t* nodes, const int64_t* batches, int64_t count);

  // The place, or -1.
  int64_t find(int64_t node, int64_t batch) const {
    if (!slots_) return node < static_cast<int64_t>(by_id_.size()) ? by_id_[node] : -1;
    return static_cast<int64_t>(slot_of(hash(node, batch), node, batch) & kPlaceBits) - 1;
  }

 private:
  // A slot holds the place plus one, below some bits of the hash that spare most comparisons.
  static constexpr int kTagShift = 40;
  static constexpr uint64_t kPlaceBits = (uint64_t{1} << kTagShift) - 1;

  static uint64_t hash(int64_t node, int64_t batch) {
    const uint64_t bits = (node + batch * 0x9e3779b97f4a7c15u) * 0xbf58476d1ce4e5b9u;
    return (bits ^ (bits >> 32)) * 0x94d049bb133111ebu;
  }

  // The node's, or the empty one where it belongs.
  uint64_t& slot_of(uint64_t hashed, int64_t node, int64_t batch) const {
    for (uint64_t at = hashed >> shift_;; at = (at + 1) & (~uint64_t{0} >> shift_)) {
      uint64_t& slot = slots_[at];
      if (slot == 0) return slot;
      if ((slot & ~kPlaceBits) != hashed << kTagShift) continue;
      const int64_t place = (slot & kPlaceBits) - 1;
      if (nodes_[place] == node && (!is_disjoint_ || batches_[place] == batch)) return slot;
    }
  }

  void make_room(int64_t nodes);
  void index_by_id();
  void index_by_hash(int64_t nodes);
  void add_by_id(int64_t* nodes, int64_t count);
  void add_by_hash(int64_t* nodes, const int64_t* batches, int64_t count);

  std::vector<int64_t> nodes_, batches_;
  Repeats repeats_;
  bool is_disjoint_;
  int64_t highest_ = -1;
  // One of the two is in use.
  std::vector<int32_t> by_id_;
  Scratch<uint64_t> slots_;
  int shift_ = 0;
};

}  // namespace opwheel::kernels::sampling
