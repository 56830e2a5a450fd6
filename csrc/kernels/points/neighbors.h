// For each query, its neighbours among the sources of its own cloud.
#pragma once

#include <vector>

#include "kernels/common/cpu.h"
#include "kernels/points/clouds.h"

namespace opwheel::kernels {

struct Search {
  // At most this many: the nearest, with the lowest id first among equals.
  int64_t wanted;
  // With a radius: those that are nearer than it, and of them the lowest ids, in order.
  bool has_radius;
  double radius;
  bool ignore_same_index;
};

class Neighbors {
 public:
  // Both have the same dtype, dims and count of clouds.
  Neighbors(const Clouds& sources, const Clouds& queries, const Search& search);

  int64_t pair_count() const { return starts_.back(); }
  // In the order of the queries. `query_ids` is optional.
  void write(int64_t* query_ids, int64_t* source_ids) const;

 private:
  // Some queries of one cloud, which are searched together.
  struct Bunch {
    int64_t cloud, first, count;  // `first` counts in order_
    std::vector<int64_t> found;
  };

  std::vector<int64_t> order_;   // of the queries
  std::vector<int64_t> starts_;  // by id
  std::vector<Bunch> bunches_;
};

// Scales each row to length 1, so that distance orders as the cosine does. `out` has one more
// column, which is 1 for a row of zeros and so puts it at a right angle to all others.
void unit_vectors(DType dtype, int64_t rows, int64_t dims, const void* points, void* out);

constexpr int64_t kLargestBunch = 32;
constexpr int64_t kWorkspacePerNeighbor = 32;  // in bytes

struct BunchTask {
  const void* points;  // of all queries
  const int64_t* ids;
  int64_t count;
  void* workspace;  // for count * search.wanted neighbours
  int64_t* found;   // as many places; it gets the lists one after another
  int64_t* found_counts;
};

// `search.wanted` is at least 1.
template <Isa>
void search_bunch(const TreeView& tree, const Search& search, const BunchTask& task);

}  // namespace opwheel::kernels
