// Squared distances from a query to the 16 places of a block. See Note [Point trees].
#pragma once

#include "kernels/common/simd.h"
#include "kernels/points/clouds.h"

namespace opwheel::kernels {
namespace {

template <class T>
struct Distances {
  static constexpr int N = kLanes<T>, U = kBlockSize / N;

  void add_square(int u, Vec<T, N> gap) { parts[u] += gap * gap; }

  T operator[](int place) const { return parts[place / N][place % N]; }

  // Bit i tells whether `test(distances, i)` holds in place i.
  template <class Test>
  unsigned where(const Test& test) const {
    unsigned bits = 0;
    OPWHEEL_UNROLL
    for (int u = 0; u < U; ++u) bits |= bits_of(test(parts[u], u * N)) << (u * N);
    return bits;
  }

  unsigned at_most(T bound) const {
    return where([bound](auto distances, int) { return distances <= bound; });
  }

  Vec<T, N> parts[U] = {};
};

// For Q queries at once, which share each load.
template <int Q, class T>
[[gnu::always_inline]] inline void add_distances_to_points(const TreeView& tree, int64_t block,
                                                           const T* const* queries,
                                                           Distances<T>* out) {
  constexpr int N = kLanes<T>;
  const T* values = static_cast<const T*>(tree.levels[0].values) + block * tree.dims * kBlockSize;
  for (int64_t dim = 0; dim < tree.dims; ++dim, values += kBlockSize) {
    OPWHEEL_UNROLL
    for (int u = 0; u < kBlockSize / N; ++u) {
      const auto points = load<N>(values + u * N);
      OPWHEEL_UNROLL
      for (int q = 0; q < Q; ++q) out[q].add_square(u, points - queries[q][dim]);
    }
  }
}

// To the points of level 0, or to the boxes of any other.
template <class T>
[[gnu::always_inline]] inline Distances<T> distances_in(const TreeView& tree, int level,
                                                        int64_t block, const T* query) {
  constexpr int N = kLanes<T>;
  Distances<T> out;
  if (level == 0) {
    add_distances_to_points<1>(tree, block, &query, &out);
    return out;
  }
  const T* values =
      static_cast<const T*>(tree.levels[level].values) + block * tree.dims * 2 * kBlockSize;
  for (int64_t dim = 0; dim < tree.dims; ++dim, values += 2 * kBlockSize) {
    OPWHEEL_UNROLL
    for (int u = 0; u < kBlockSize / N; ++u) {
      const auto low = load<N>(values + u * N), high = load<N>(values + kBlockSize + u * N);
      // In this order, max keeps a NaN.
      out.add_square(u, max(Vec<T, N>{}, max(low - query[dim], query[dim] - high)));
    }
  }
  return out;
}

}  // namespace
}  // namespace opwheel::kernels
