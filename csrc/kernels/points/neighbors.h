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
constexpr int64_t kWorkspacePerNeighbor = 32;  // in bytes

struct BunchTask {
  const void* points;  // of all queries
  const int64_t* ids;
  int64_t count;
  void* workspace;  // for count * search.wanted neighbours
  int64_t* found;   // as many places; it gets the lists one after another
  int64_t* found_counts;
  // The squared distance at which the queries before found their last neighbour, or -1.
  double* reach;
  // The points of all clouds, and those that the tree holds.
  const void* sources;
  int64_t first_source, source_count;
};

// `search.wanted` is at least 1.
template <Isa>
void search_bunch(const TreeView& tree, const Search& search, const BunchTask& task);

}  // namespace opwheel::kernels
