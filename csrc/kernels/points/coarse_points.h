// Searches in many dimensions, where boxes do not prune.
//
// Note [Coarse points]
// Each point, less a common centre, is rounded to 16-bit multiples of a step of its own. Products
// of those are exact, and take half the time of a product of floats. From one, and from the two
// lengths, follows a number that is sure to be at most the squared distance as the trees compute
// it. Only the few sources that this leaves are measured, in the trees' way. So the result is the
// same, to the order of ties. The bounds loosen with the distance from the centre, so they do
// nothing for a small group that lies far from it.
#pragma once

#include "kernels/points/neighbors.h"

namespace opwheel::kernels {

// Blocks of 16 points, in an even count.
struct CoarseView {
  int64_t pairs;          // of coordinates
  const int32_t* values;  // [blocks, pairs, 16], with a pair in each
  const float* steps;
  // The squared length, less all that rounding may cost. It is infinite in a spare place.
  const float* squares;
};

constexpr int64_t kFewestCoarseDims = 8;
constexpr int64_t kCoarseStrip = 2 * kBlockSize;
static_assert(kLargestBunch <= kCoarseStrip);

constexpr int64_t in_strips(int64_t count) {
  return (count + kCoarseStrip - 1) / kCoarseStrip * kCoarseStrip;
}

// bounds[q * count + s] gets the bits of a float that is at most the squared distance from query q
// to source first + s, and not negative. `first` and `count` are whole strips. It has rows for a
// strip of queries.
template <Isa>
void bound_distances(const CoarseView& sources, int64_t first, int64_t count,
                     const CoarseView& queries, int64_t query_count, int32_t* bounds);

class CoarsePoints {
 public:
  CoarsePoints() = default;
  CoarsePoints(int64_t count, int64_t dims);

  CoarseView view() const { return {pairs_, values_.get(), steps_.get(), squares_.get()}; }

 private:
  friend class CoarseCloud;

  int64_t pairs_ = 0;
  Scratch<int32_t> values_;
  Scratch<float> steps_, squares_;
};

// The sources of one cloud.
class CoarseCloud {
 public:
  // Whether a search gains by it.
  static bool suits(int64_t size, int64_t dims, const Search& search);

  CoarseCloud() = default;
  // `largest` is the magnitude that no coordinate of a source or a query exceeds.
  CoarseCloud(const Clouds& sources, int64_t cloud, double largest);

  // It needs no workspace. It gives false, and no result, where the bounds rule out too little.
  bool search(const Search& search, const BunchTask& task) const;

 private:
  friend class CoarseSearch;

  // `row` is workspace, for 8 more than the dimensions.
  void round(const void* points, int64_t id, CoarsePoints& to, int64_t place, float* row) const;
  // A source with a higher bound is further away than that.
  int32_t limit_at(double squared_distance) const;
  // A source with a higher bound is further away than all whose bounds are at most `bound`.
  // `square` is the query's, from its view.
  int32_t limit_beyond(int32_t bound, float square) const;

  const Clouds* sources_ = nullptr;
  int64_t first_ = 0, size_ = 0;
  Scratch<char> centre_;
  double unit_ = 1;   // a power of 2 that brings all squares into the range of floats
  double slack_ = 0;  // the share of two squared lengths by which a bound may be off
  CoarsePoints points_;
};

}  // namespace opwheel::kernels
