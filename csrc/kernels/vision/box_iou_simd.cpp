#include "kernels/common/simd.h"
#include "kernels/vision/box_iou.h"
#include "kernels/vision/exact_box.h"

namespace opwheel::kernels {
namespace {

template <class T>
void iou_row(const T* box, const T* planes, int64_t count, T* ious) {
  const T x1 = box[0], y1 = box[1], x2 = box[2], y2 = box[3];
  for_each_vector<kLanes<T>>(count, [=](auto lanes, int64_t i) {
    constexpr int N = lanes();
    using Boxes = UprightBox<Vec<T, N>>;
    const Boxes own(splat<N>(x1), splat<N>(y1), splat<N>(x2), splat<N>(y2));
    const Boxes others(load<N>(planes + i), load<N>(planes + count + i),
                       load<N>(planes + 2 * count + i), load<N>(planes + 3 * count + i));
    store<N>(ious + i, iou(own, others));
  });
}

template <class T>
bool has_unusual(const T* numbers, int64_t count) {
  constexpr int N = kLanes<T>;
  decltype(Vec<T, N>{} < T{}) found{};
  int64_t i = 0;
  for (; i + N <= count; i += N) found |= is_unusual<T>(load<N>(numbers + i));
  for (; i < count; ++i) {
    if (is_unusual<T>(numbers[i])) return true;
  }
  return any(found);
}

}  // namespace

template <>
bool are_ordinary<kIsa>(DType dtype, const void* boxes, int64_t count) {
  return dtype == DType::Float32 ? !has_unusual(static_cast<const float*>(boxes), 4 * count)
                                 : !has_unusual(static_cast<const double*>(boxes), 4 * count);
}

template <>
void iou_rows<kIsa>(const BoxPairs& pairs, const void* planes, int64_t first_row, int64_t last_row,
                    void* ious) {
  visit_wide_floating(pairs.dtype, [&](auto element) {
    using T = decltype(element);
    for (int64_t row = first_row; row < last_row; ++row) {
      iou_row(static_cast<const T*>(pairs.boxes1.rows) + 4 * row,
              static_cast<const T*>(planes) + row / pairs.count1 * 4 * pairs.count2, pairs.count2,
              static_cast<T*>(ious) + row * pairs.count2);
    }
  });
}

}  // namespace opwheel::kernels
