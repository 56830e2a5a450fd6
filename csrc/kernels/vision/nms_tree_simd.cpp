#include "kernels/common/simd.h"
#include "kernels/vision/nms_rules.h"
#include "kernels/vision/nms_tree.h"
#include "kernels/vision/upright_box.h"

namespace opwheel::kernels {
namespace {

template <class T>
class Judge {
 public:
  Judge(const Rivals& rivals, const TreeView& tree, const Undecided& undecided)
      : rivals_(rivals),
        tree_(tree),
        undecided_(undecided),
        threshold_(rounded_down<T>(rivals.threshold)),
        // The margin is for the rounding of an IoU.
        least_share_(threshold_ * static_cast<T>(1 - 1e-5)) {}

  void decide_all(const int64_t* ids, bool* kept) {
    const int32_t* const places = undecided_.places;
    for (rank_ = 0; rank_ < rivals_.count; ++rank_) {
      constexpr int64_t kAhead = 4;
      prefetch(places[min(rank_ + kAhead, rivals_.count - 1)]);
      const uint32_t place = places[rank_];
      if (!is_undecided(place)) continue;
      undecided_.bits[0][place / kBlockSize] ^= 1u << place % kBlockSize;
      kept[ids[rank_]] = true;
      box_ = UprightBox<T>(static_cast<const T*>(rivals_.boxes) + 4 * rank_);
      tree_.height > 1 ? suppress_below(tree_.height - 1, 0) : suppress_in(0);
    }
  }

 private:
  static constexpr int N = kLanes<T>;
  using V = Vec<T, N>;

  bool is_undecided(uint32_t place) const {
    return undecided_.bits[0][place / kBlockSize] >> place % kBlockSize & 1;
  }

  const T* values_of(int level, int64_t block) const {
    return static_cast<const T*>(tree_.levels[level].values) + block * (level ? 8 : 4) * kBlockSize;
  }

  // The ranks jump about a tree that may outgrow the cache.
  [[gnu::always_inline]] void prefetch(uint32_t place) const {
    constexpr int64_t kMostInCache = 1 << 14, kLine = kCacheLineBytes / sizeof(T);
    if (rivals_.count <= kMostInCache) return;
    const T *const own = values_of(0, place / kBlockSize), *const above = values_of(
                                                               1, place / kBlockSize / kBlockSize);
    for (int64_t i = 0; i < 4 * kBlockSize; i += kLine) __builtin_prefetch(own + i);
    for (int64_t i = 0; i < 8 * kBlockSize; i += kLine) __builtin_prefetch(above + i);
  }

  // Where the sides may have a high enough IoU with the box's. Coordinate c is at least
  // lows[c * step], and at most highs[c * step].
  [[gnu::always_inline]] unsigned within_reach(const T* lows, const T* highs, int64_t step) const {
    unsigned bits = 0;
    for (int i = 0; i < kBlockSize; i += N) {
      const auto along = [&](int axis) {
        const int64_t starts = axis * step + i, ends = (2 + axis) * step + i;
        const V start = splat<N>(box_.low[axis]), end = splat<N>(box_.high[axis]);
        const V shared = min(end, load<N>(highs + ends)) - max(start, load<N>(lows + starts));
        const V both = max(end, load<N>(lows + ends)) - min(start, load<N>(highs + starts));
        return shared >= least_share_ * min(both, splat<N>(kLargestFinite<T>));
      };
      bits |= bits_of(along(0) & along(1)) << i;
    }
    return bits;
  }

  // Both give whether the block still has undecided boxes.
  [[gnu::noinline]] bool suppress_below(int level, int64_t block) {
    const T* const values = values_of(level, block);
    unsigned open = undecided_.bits[level][block];
    unsigned near = open & within_reach(values, values + kBlockSize, 2 * kBlockSize);
    for (; near; near &= near - 1) {
      const int place = __builtin_ctz(near);
      const int64_t below = block * kBlockSize + place;
      open ^= unsigned{!(level > 1 ? suppress_below(level - 1, below) : suppress_in(below))}
              << place;
    }
    return (undecided_.bits[level][block] = open) != 0;
  }

  [[gnu::noinline]] bool suppress_in(int64_t block) {
    const T* const values = values_of(0, block);
    unsigned open = undecided_.bits[0][block];
    if (rivals_.suppresses) {
      for (unsigned near = open & within_reach(values, values, kBlockSize); near;
           near &= near - 1) {
        const int place = __builtin_ctz(near);
        const int64_t other = tree_.levels[0].ids[block * kBlockSize + place];
        open ^= unsigned{rivals_.suppresses(rivals_.context, rank_, other)} << place;
      }
    } else {
      const UprightBox<V> own(splat<N>(box_.low[0]), splat<N>(box_.low[1]), splat<N>(box_.high[0]),
                              splat<N>(box_.high[1]));
      for (int i = 0; i < kBlockSize; i += N) {
        const auto field = [&](int at) { return load<N>(values + at * kBlockSize + i); };
        open &= ~(bits_of(iou(own, {field(0), field(1), field(2), field(3)}) > threshold_) << i);
      }
    }
    return (undecided_.bits[0][block] = open) != 0;
  }

  const Rivals& rivals_;
  const TreeView& tree_;
  const Undecided& undecided_;
  const T threshold_, least_share_;
  int64_t rank_ = 0;  // of the box that was kept last
  UprightBox<T> box_{};
};

}  // namespace

template <>
void decide_all<kIsa>(const Rivals& rivals, const TreeView& tree, const Undecided& undecided,
                      const int64_t* ids, bool* kept) {
  visit_wide_floating(rivals.dtype, [&](auto element) {
    Judge<decltype(element)>(rivals, tree, undecided).decide_all(ids, kept);
  });
}

}  // namespace opwheel::kernels
