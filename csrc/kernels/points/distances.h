// Squared distances from a query to the 16 places of a block. See Note [Point trees].
#pragma once

#include <limits>

#include "kernels/common/simd.h"
#include "kernels/points/clouds.h"

namespace opwheel::kernels {
namespace {

// The bits of a distance, which order as it does.
template <class T>
using KeyOf = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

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

// From the box between `low` and `high`, which may be one point.
template <class T>
[[gnu::always_inline]] inline Distances<T> distances_to_boxes(const T* boxes, int64_t dims,
                                                              const T* low, const T* high) {
  constexpr int N = kLanes<T>;
  Distances<T> out;
  for (int64_t dim = 0; dim < dims; ++dim, boxes += 2 * kBlockSize) {
    OPWHEEL_UNROLL
    for (int u = 0; u < kBlockSize / N; ++u) {
      const auto lows = load<N>(boxes + u * N), highs = load<N>(boxes + kBlockSize + u * N);
      // In this order, max keeps a NaN.
      out.add_square(u, max(Vec<T, N>{}, max(lows - high[dim], low[dim] - highs)));
    }
  }
  return out;
}

// To the points of level 0, or to the boxes of any other.
template <class T>
[[gnu::always_inline]] inline Distances<T> distances_in(const TreeView& tree, int level,
                                                        int64_t block, const T* query) {
  if (level > 0) {
    const T* const boxes = static_cast<const T*>(tree.levels[level].values);
    return distances_to_boxes(boxes + block * tree.dims * 2 * kBlockSize, tree.dims, query, query);
  }
  Distances<T> out;
  add_distances_to_points<1>(tree, block, &query, &out);
  return out;
}

// Gives some places of a block in turn, by and large the nearest first.
template <class T>
class Turns {
 public:
  Turns(const Distances<T>& distances, unsigned places) {
    OPWHEEL_UNROLL
    for (int u = 0; u < U; ++u) {
      const auto place = rising<KeyOf<T>, N>() + u * N;
      const auto key = (bit_cast<Keys>(distances.parts[u]) & -kBlockSize) | place;
      keys_[u] =
          (splat<N>(static_cast<KeyOf<T>>(places)) >> place & 1) != 0 ? key : splat<N>(kTaken);
    }
  }

  // Or -1, if all that are left lie beyond the bound.
  int next(T bound) {
    Keys lowest = keys_[0];
    OPWHEEL_UNROLL
    for (int u = 1; u < U; ++u) lowest = min(lowest, keys_[u]);
    const KeyOf<T> key = lowest_of<KeyOf<T>>(lowest);
    if ((key & -kBlockSize) > bit_cast<KeyOf<T>>(bound)) return -1;
    OPWHEEL_UNROLL
    for (int u = 0; u < U; ++u) keys_[u] = keys_[u] == key ? splat<N>(kTaken) : keys_[u];
    return key & (kBlockSize - 1);
  }

 private:
  static constexpr int N = kLanes<T>, U = Distances<T>::U;
  static constexpr KeyOf<T> kTaken = std::numeric_limits<KeyOf<T>>::max();
  using Keys = Vec<KeyOf<T>, N>;

  Keys keys_[U];  // a distance's bits, with the place in the lowest
};

}  // namespace
}  // namespace opwheel::kernels
