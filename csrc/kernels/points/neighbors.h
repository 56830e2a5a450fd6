// For each query, its neighbours among the sources of its own cloud.
#pragma once

#include "kernels/common/cpu.h"
#include "kernels/points/clouds.h"

namespace opwheel::kernels {

struct Search {
  // At most this many: the nearest, with the lowest id first among equals.
  int64_t wanted;
  // With a radius: those that are nearer than it, and of them the lowest ids, in order.
  bool has_radius;
  bool ignore_same_index;
  double radius = 0;
  double squared_radius = 0;  // for points that are not extreme
};

// Only the search knows how many pairs there are, so it asks for their memory, exactly once.
struct PairAllocator {
  // Gives [2, pairs] ids, or null if there is no room. It does not throw.
  int64_t* (*allocate)(int64_t pairs, void* owner);
  void* owner;
};

// The first row gets queries, in order, and the second their sources. Both batches have the same
// dims and count of clouds and, unless they are extreme, the same dtype.
void find_pairs(const Clouds& sources, const Clouds& queries, const Search& search,
                const PairAllocator& allocator);

// The nearest source of each query. Each is in a cloud that has sources.
void find_nearest(const Clouds& sources, const Clouds& queries, int64_t* source_ids);

// Scales each row to length 1, so that distance orders as the cosine does. `out` has one more
// column, which is 1 for a row of zeros and so puts it at a right angle to all others.
void unit_vectors(DType dtype, int64_t rows, int64_t dims, const void* points, void* out);

// By query.
using NeighborLists = std::vector<std::vector<int64_t>>;
NeighborLists find_extreme_neighbors(const Clouds& sources, const Clouds& queries,
                                     const Search& search);

constexpr int64_t kLargestBunch = 32;
constexpr int64_t kBytesPerRank = 16;

// Note [Crowded balls]
// A ball may hold far more sources than are wanted. The lowest ids win, so a tree of the first half
// of the sources gives the same answer, as long as its ball still holds enough; and so may one of
// the first quarter. Those trees are built once a ball holds more than this.
constexpr int64_t most_in_ball(int64_t wanted) { return 4 * wanted + 64; }

// For shortlists of twice the wanted length, and a ball's places with room for some vectors.
constexpr int64_t workspace_bytes(int64_t queries, int64_t wanted) {
  return queries * 2 * wanted * kBytesPerRank + 4 * (most_in_ball(wanted) + 4 * kBlockSize);
}

// What the queries before have taught. No result depends on it.
struct Hints {
  double reach = -1;    // the squared distance of their last neighbour, if known
  double margin = 0.4;  // the share of it that a ball adds
  int tree = 0;
};

struct BunchTask {
  const void* points;  // of all queries
  const int64_t* ids;
  int64_t count;
  void* workspace;
  int64_t* found;  // for count * search.wanted ids; it gets the lists one after another
  int64_t* found_counts;
  Hints* hints;
  // Each query adds this to a credit, from which each block of a tree that is met takes 1.
  int64_t blocks_per_query;
};

// The queries that were finished, which come first. It stops at the end of the credit, or if it
// has just one tree and a ball is crowded.
struct Progress {
  int64_t count;
  bool is_crowded;
};

// `search.wanted` is at least 1. Each further tree has the first half of the sources of the last.
template <Isa>
Progress search_bunch(const TreeView* trees, int tree_count, const Search& search,
                      const BunchTask& task);

}  // namespace opwheel::kernels
