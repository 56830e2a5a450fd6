#include "kernels/common/simd.h"
#include "kernels/vision/nms.h"

namespace opwheel::kernels {
namespace {

template <class T>
struct Box {
  T x1, y1, x2, y2, area;
};

// Unused places hold NaN, which suppresses nothing.
template <class T>
struct KeptBlock {
  T x1[kKeptBlock], y1[kKeptBlock], x2[kKeptBlock], y2[kKeptBlock], area[kKeptBlock];
};
static_assert(sizeof(KeptBlock<float>) == kKeptBlock * kKeptFields * sizeof(float));

// The largest T at or below the threshold, so that comparing in T equals comparing in double.
template <class T>
T rounded_down(double threshold) {
  const T nearest = static_cast<T>(threshold);
  if constexpr (std::is_same_v<T, float>) {
    if (nearest > threshold) return __builtin_nextafterf(nearest, -__builtin_inff());
  }
  return nearest;
}

// Whether `test(intersection, union)` holds for `box` and any box of the block.
template <class T, class Test>
inline bool any_overlap(const KeptBlock<T>& kept, const Box<T>& box, const Test& test) {
  constexpr int N = kLanes<T>;
  using V = Vec<T, N>;
  decltype(V{} < V{}) found{};
  OPWHEEL_UNROLL
  for (int i = 0; i < kKeptBlock; i += N) {
    const V width =
        min(load<N>(kept.x2 + i), splat<N>(box.x2)) - max(load<N>(kept.x1 + i), splat<N>(box.x1));
    const V height =
        min(load<N>(kept.y2 + i), splat<N>(box.y2)) - max(load<N>(kept.y1 + i), splat<N>(box.y1));
    const V intersection = max(width, V{}) * max(height, V{});
    found |= test(intersection, load<N>(kept.area + i) + box.area - intersection);
  }
  return any(found);
}

template <class T>
bool is_suppressed(const KeptBlock<T>* blocks, int64_t kept_count, const Box<T>& box, T threshold) {
  // Division is slow, so a product rules out most blocks first. With a positive threshold it
  // passes whatever the division would.
  const auto may_exceed = [=](auto intersection, auto both) {
    return intersection >= threshold * both;
  };
  const auto exceeds = [=](auto intersection, auto both) {
    return intersection / both > threshold;
  };
  const bool can_rule_out = threshold > 0;
  for (int64_t block = 0; block * kKeptBlock < kept_count; ++block) {
    if (can_rule_out && !any_overlap(blocks[block], box, may_exceed)) continue;
    if (any_overlap(blocks[block], box, exceeds)) return true;
  }
  return false;
}

// Tests each candidate against the kept boxes only, so memory is linear in the count.
template <class T>
void suppress_boxes(const T* boxes, T threshold, const int64_t* candidates, int64_t count,
                    KeptBlock<T>* blocks, bool* kept) {
  constexpr T kNaN = std::numeric_limits<T>::quiet_NaN();
  int64_t kept_count = 0;
  for (int64_t i = 0; i < count; ++i) {
    const T* corners = boxes + 4 * candidates[i];
    const Box<T> box{corners[0], corners[1], corners[2], corners[3],
                     (corners[2] - corners[0]) * (corners[3] - corners[1])};
    if (is_suppressed(blocks, kept_count, box, threshold)) continue;

    kept[candidates[i]] = true;
    KeptBlock<T>& block = blocks[kept_count / kKeptBlock];
    const int64_t place = kept_count++ % kKeptBlock;
    for (int64_t j = 0; place == 0 && j < kKeptBlock; ++j) {
      block.x1[j] = block.y1[j] = block.x2[j] = block.y2[j] = block.area[j] = kNaN;
    }
    block.x1[place] = box.x1;
    block.y1[place] = box.y1;
    block.x2[place] = box.x2;
    block.y2[place] = box.y2;
    block.area[place] = box.area;
  }
}

}  // namespace

template <>
void suppress<kIsa>(const Detections& detections, double iou_threshold, const int64_t* candidates,
                    int64_t count, void* workspace, bool* kept) {
  visit_wide_floating(detections.box_dtype, [&](auto element) {
    using T = decltype(element);
    suppress_boxes(static_cast<const T*>(detections.boxes), rounded_down<T>(iou_threshold),
                   candidates, count, static_cast<KeptBlock<T>*>(workspace), kept);
  });
}

}  // namespace opwheel::kernels
