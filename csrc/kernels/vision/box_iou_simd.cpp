#include "kernels/common/simd.h"
#include "kernels/vision/box_iou.h"

namespace opwheel::kernels {
namespace {

template <class T>
void iou_row(const T* box, const T* planes, int64_t count, T* ious) {
  const T x1 = box[0], y1 = box[1], x2 = box[2], y2 = box[3], area = (x2 - x1) * (y2 - y1);
  for_each_vector<kLanes<T>>(count, [=](auto lanes, int64_t i) {
    constexpr int N = lanes();
    using V = Vec<T, N>;
    const V left = load<N>(planes + i), top = load<N>(planes + count + i);
    const V right = load<N>(planes + 2 * count + i), bottom = load<N>(planes + 3 * count + i);
    const V width = min(right, splat<N>(x2)) - max(left, splat<N>(x1));
    const V height = min(bottom, splat<N>(y2)) - max(top, splat<N>(y1));
    const V shared = max(width, V{}) * max(height, V{});
    store<N>(ious + i, shared / (area + (right - left) * (bottom - top) - shared));
  });
}

}  // namespace

template <>
void iou_rows<kIsa>(const BoxPairs& pairs, const void* planes, int64_t first_row, int64_t last_row,
                    void* ious) {
  visit_wide_floating(pairs.dtype, [&](auto element) {
    using T = decltype(element);
    for (int64_t row = first_row; row < last_row; ++row) {
      iou_row(static_cast<const T*>(pairs.boxes1) + 4 * row,
              static_cast<const T*>(planes) + row / pairs.count1 * 4 * pairs.count2, pairs.count2,
              static_cast<T*>(ious) + row * pairs.count2);
    }
  });
}

}  // namespace opwheel::kernels
