#include "kernels/common/simd.h"
#include "kernels/vision/nms.h"
#include "kernels/vision/nms_rules.h"
#include "kernels/vision/upright_box.h"

namespace opwheel::kernels {
namespace {

// Unused places hold NaN, which suppresses nothing.
template <class T>
struct KeptBlock {
  T x1[kKeptBlock], y1[kKeptBlock], x2[kKeptBlock], y2[kKeptBlock], area[kKeptBlock];
};
static_assert(sizeof(KeptBlock<float>) == kKeptBlock * kKeptFields * sizeof(float));

// Whether `test(intersection, union)` holds for `box` and any box of the block.
template <class T, class Test>
inline bool any_overlap(const KeptBlock<T>& kept, const UprightBox<T>& box, const Test& test) {
  constexpr int N = kLanes<T>;
  using V = Vec<T, N>;
  const UprightBox<V> own(splat<N>(box.low[0]), splat<N>(box.low[1]), splat<N>(box.high[0]),
                          splat<N>(box.high[1]));
  decltype(V{} < V{}) found{};
  OPWHEEL_UNROLL
  for (int i = 0; i < kKeptBlock; i += N) {
    const V shared = shared_area(own, {load<N>(kept.x1 + i), load<N>(kept.y1 + i),
                                       load<N>(kept.x2 + i), load<N>(kept.y2 + i)});
    found |= test(shared, load<N>(kept.area + i) + box.area() - shared);
  }
  return any(found);
}

template <class T>
bool is_suppressed(const KeptBlock<T>* blocks, int64_t kept_count, const UprightBox<T>& box,
                   T threshold) {
  const auto is_near = [=](auto shared, auto both) { return may_exceed(shared, both, threshold); };
  const auto is_over = [=](auto shared, auto both) { return exceeds(shared, both, threshold); };
  const bool can_rule_out = threshold > 0;
  for (int64_t block = 0; block * kKeptBlock < kept_count; ++block) {
    if (can_rule_out && !any_overlap(blocks[block], box, is_near)) continue;
    if (any_overlap(blocks[block], box, is_over)) return true;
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
    const UprightBox<T> box(boxes + 4 * candidates[i]);
    if (is_suppressed(blocks, kept_count, box, threshold)) continue;

    kept[candidates[i]] = true;
    KeptBlock<T>& block = blocks[kept_count / kKeptBlock];
    const int64_t place = kept_count++ % kKeptBlock;
    for (int64_t j = 0; place == 0 && j < kKeptBlock; ++j) {
      block.x1[j] = block.y1[j] = block.x2[j] = block.y2[j] = block.area[j] = kNaN;
    }
    block.x1[place] = box.low[0];
    block.y1[place] = box.low[1];
    block.x2[place] = box.high[0];
    block.y2[place] = box.high[1];
    block.area[place] = box.area();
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
