#include "kernels/sampling/node_set.h"

#include <algorithm>
#include <new>

namespace opwheel::kernels::sampling {
namespace {

// Clearing this many entries of a table by id costs about what hashing one node does.
constexpr int64_t kIdsPerNode = 16;
// How far ahead a slot is fetched.
constexpr int64_t kAhead = 16;

int64_t highest_of(const int64_t* nodes, int64_t count) {
  int64_t highest = -1;
  for (int64_t i = 0; i < count; ++i) highest = std::max(highest, nodes[i]);
  return highest;
}

}  // namespace

NodeSet::NodeSet(std::vector<int64_t> first, Repeats repeats,
                 std::optional<std::vector<int64_t>> batches)
    : nodes_(std::move(first)), repeats_(repeats), is_disjoint_(batches) {
  if (batches) batches_ = std::move(*batches);
  highest_ = highest_of(nodes_.data(), size());
  make_room(size());
}

void NodeSet::index_by_id() {
  slots_.reset();
  by_id_.assign(highest_ + 1, -1);
  for (int64_t place = 0; place < size(); ++place) {
    int32_t& known = by_id_[nodes_[place]];
    if (known < 0 || repeats_ == Repeats::Last) known = static_cast<int32_t>(place);
  }
}

void NodeSet::index_by_hash(int64_t nodes) {
  if (static_cast<uint64_t>(nodes) >= kPlaceBits) throw std::bad_alloc();
  by_id_ = {};
  int bits = 4;
  while ((int64_t{1} << bits) < 2 * nodes) ++bits;
  shift_ = 64 - bits;
  slots_ = scratch<uint64_t>(int64_t{1} << bits);
  fill_zero(slots_.get(), sizeof(uint64_t) << bits);
  const Frontier all = between(0, size());
  for (int64_t place = 0; place < size(); ++place) {
    const uint64_t hashed = hash(nodes_[place], all.batch_of(place));
    uint64_t& slot = slot_of(hashed, nodes_[place], all.batch_of(place));
    if (slot == 0 || repeats_ == Repeats::Last) slot = hashed << kTagShift | (place + 1);
  }
}

void NodeSet::make_room(int64_t nodes) {
  // A table that is there already may grow twice as far, lest the two kinds take turns.
  const int64_t most_ids = (by_id_.empty() ? 1 : 2) * kIdsPerNode * nodes;
  if (!is_disjoint_ && highest_ < most_ids && nodes < INT32_MAX) {
    if (by_id_.empty()) return index_by_id();
    by_id_.resize(highest_ + 1, -1);
  } else if (!slots_ || (int64_t{1} << (64 - shift_)) < 2 * nodes) {
    index_by_hash(nodes);
  }
}

void NodeSet::add(int64_t* nodes, const int64_t* batches, int64_t count) {
  if (count == 0) return;
  highest_ = std::max(highest_, highest_of(nodes, count));
  make_room(size() + count);
  slots_ ? add_by_hash(nodes, batches, count) : add_by_id(nodes, count);
}

// With no branch, since whether a node is new is a toss-up.
void NodeSet::add_by_id(int64_t* nodes, int64_t count) {
  int32_t known = static_cast<int32_t>(size());
  nodes_.resize(known + std::min(count, highest_ + 2));
  int32_t* const places = by_id_.data();
  int64_t* const members = nodes_.data();
  for (int64_t i = 0; i < count; ++i) {
    if (i + kAhead < count) __builtin_prefetch(places + nodes[i + kAhead]);
    const int64_t node = nodes[i];
    const int32_t old = places[node], is_new = old < 0;
    nodes[i] = places[node] = old + is_new * (known + 1);
    members[known] = node;
    known += is_new;
  }
  nodes_.resize(known);
}

void NodeSet::add_by_hash(int64_t* nodes, const int64_t* batches, int64_t count) {
  const Frontier given{nodes, count, batches};
  for (int64_t i = 0; i < count; ++i) {
    if (const int64_t later = i + kAhead; later < count) {
      __builtin_prefetch(&slots_[hash(nodes[later], given.batch_of(later)) >> shift_]);
    }
    const uint64_t hashed = hash(nodes[i], given.batch_of(i));
    uint64_t& slot = slot_of(hashed, nodes[i], given.batch_of(i));
    if (slot == 0) {
      nodes_.push_back(nodes[i]);
      if (batches) batches_.push_back(batches[i]);
      slot = hashed << kTagShift | size();
    }
    nodes[i] = (slot & kPlaceBits) - 1;
  }
}

}  // namespace opwheel::kernels::sampling
