// A new sample changes only the boxes that are nearer to it than their furthest point is to the
// earlier samples. So late samples cost a few blocks each, and not a pass over the cloud.
#include "kernels/points/distances.h"
#include "kernels/points/fps.h"

namespace opwheel::kernels {
namespace {

template <class T>
struct Point {
  T distance;
  int64_t id;
};

// The lowest id wins a tie.
template <class T>
inline Point<T> furthest_of(const Distances<T>& distances, const int64_t* ids) {
  auto largest = distances.parts[0];
  OPWHEEL_UNROLL
  for (int u = 1; u < Distances<T>::U; ++u) largest = max(largest, distances.parts[u]);
  Point<T> best{highest_of<T>(largest), INT64_MAX};
  unsigned ties = distances.where([&](auto part, int) { return part == best.distance; });
  for (; ties; ties &= ties - 1) best.id = min(best.id, ids[__builtin_ctz(ties)]);
  return best;
}

// Takes the sample into account for a block, and gives the block's furthest point.
template <class T>
Point<T> update(const TreeView& tree, const Furthest* levels, int level, int64_t block,
                const T* sample) {
  constexpr int N = kLanes<T>;
  T* known = static_cast<T*>(levels[level].distances) + block * kBlockSize;
  const Distances<T> to_sample = distances_in(tree, level, block, sample);
  if (level > 0) {
    unsigned nearer =
        to_sample.where([&](auto part, int first) { return part < load<N>(known + first); });
    for (; nearer; nearer &= nearer - 1) {
      const int place = __builtin_ctz(nearer);
      const Point<T> furthest = update(tree, levels, level - 1, block * kBlockSize + place, sample);
      known[place] = furthest.distance;
      levels[level].ids[block * kBlockSize + place] = furthest.id;
    }
  }
  Distances<T> now;
  OPWHEEL_UNROLL
  for (int u = 0; u < Distances<T>::U; ++u) {
    now.parts[u] = load<N>(known + u * N);
    if (level == 0) store<N>(known + u * N, now.parts[u] = min(to_sample.parts[u], now.parts[u]));
  }
  // A point is its own furthest.
  return furthest_of(now,
                     (level > 0 ? levels[level].ids : tree.levels[0].ids) + block * kBlockSize);
}

template <class T>
void sample_all(const TreeView& tree, const T* points, const Furthest* levels, int64_t count,
                int64_t* out) {
  for (int level = 0; level < tree.height; ++level) {
    for (int64_t place = 0; place < tree.levels[level].blocks * kBlockSize; ++place) {
      const int64_t id = tree.levels[level].ids[place];
      if (level > 0) levels[level].ids[place] = id;
      const bool is_spare = id == INT64_MAX;
      static_cast<T*>(levels[level].distances)[place] =
          is_spare ? -1 : static_cast<T>(__builtin_inf());
    }
  }
  for (int64_t i = 1; i < count; ++i) {
    out[i] = update(tree, levels, tree.height - 1, 0, points + out[i - 1] * tree.dims).id;
  }
}

}  // namespace

template <>
void sample_cloud<kIsa>(const TreeView& tree, const void* points, const Furthest* levels,
                        int64_t count, int64_t* out) {
  visit_wide_floating(tree.dtype, [&](auto element) {
    sample_all(tree, static_cast<const decltype(element)*>(points), levels, count, out);
  });
}

}  // namespace opwheel::kernels
