#include "kernels/vision/box_iou.h"

#include <algorithm>
#include <vector>

#include "kernels/common/matrices.h"
#include "kernels/common/memory.h"
#include "kernels/common/parallel.h"
#include "kernels/vision/read_box.h"

namespace opwheel::kernels {
namespace {

template <class Box, class T>
Scratch<Box> read_boxes(BoxSet set, int64_t count) {
  auto boxes = scratch<Box>(count);
  parallel_for(count, 32, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) boxes[i] = read_box<Box, T>(set, i);
  });
  return boxes;
}

template <class T>
void rotated_ious(const BoxPairs& pairs, T* ious) {
  const auto boxes1 = read_boxes<RotatedBox, T>(pairs.boxes1, pairs.batches * pairs.count1);
  const auto boxes2 = read_boxes<RotatedBox, T>(pairs.boxes2, pairs.batches * pairs.count2);
  parallel_for_batches(
      pairs.batches * pairs.count1, pairs.count2, 8, [&](int64_t row, int64_t begin, int64_t end) {
        const RotatedBox box = boxes1[row];
        const RotatedBox* others = boxes2.get() + row / pairs.count1 * pairs.count2;
        for (int64_t i = begin; i < end; ++i) {
          ious[row * pairs.count2 + i] =
              may_overlap(box, others[i]) ? static_cast<T>(iou(box, others[i])) : 0;
        }
      });
}

// Finds anew the IoUs of each box that the vector loop is not right for. The steps are those of
// `ious`.
template <class T>
void mend_one_set(int64_t batches, BoxSet boxes, int64_t count, int64_t step, BoxSet others,
                  int64_t other_count, int64_t other_step, T* ious) {
  constexpr DType kDType = sizeof(T) == 4 ? DType::Float32 : DType::Float64;
  if (!boxes.integers && OPWHEEL_FOR_CPU(are_ordinary)(kDType, boxes.rows, batches * count)) return;
  std::vector<int64_t> unusual;
  for (int64_t i = 0; i < batches * count; ++i) {
    if (!is_ordinary(read_box<ExactBox<T>, T>(boxes, i))) unusual.push_back(i);
  }
  parallel_for_batches(
      unusual.size(), other_count, 32, [&](int64_t at, int64_t begin, int64_t end) {
        const int64_t i = unusual[at], first_other = i / count * other_count;
        const auto box = read_box<ExactBox<T>, T>(boxes, i);
        T* own = ious + first_other * count + i % count * step;
        for (int64_t j = begin; j < end; ++j)
          own[j * other_step] = iou(box, read_box<ExactBox<T>, T>(others, first_other + j));
      });
}

// The IoU is symmetric, so this serves both sets. The steps are those of `iou_grad`.
template <class Box, class T>
void gradient_of_one_set(int64_t batches, const Box* boxes, int64_t count, int64_t step,
                         const Box* others, int64_t other_count, int64_t other_step,
                         const T* iou_grad, T* grad) {
  parallel_for(batches * count, 8 * other_count, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const T* weights = iou_grad + i / count * count * other_count + i % count * step;
      const Box* other = others + i / count * other_count;
      double sums[Box::kFields] = {};
      for (int64_t j = 0; j < other_count; ++j) {
        if (!may_overlap(boxes[i], other[j]) || weights[j * other_step] == 0) continue;
        const auto gradient = iou_gradient(boxes[i], other[j]);
        for (int k = 0; k < Box::kFields; ++k) sums[k] += weights[j * other_step] * gradient[k];
      }
      std::copy_n(sums, Box::kFields, grad + i * Box::kFields);
    }
  });
}

template <class Box, class T>
void gradients(const BoxPairs& pairs, const T* iou_grad, T* grad1, T* grad2) {
  const int64_t count1 = pairs.count1, count2 = pairs.count2;
  const auto boxes1 = read_boxes<Box, T>(pairs.boxes1, pairs.batches * count1);
  const auto boxes2 = read_boxes<Box, T>(pairs.boxes2, pairs.batches * count2);
  gradient_of_one_set(pairs.batches, boxes1.get(), count1, count2, boxes2.get(), count2, 1,
                      iou_grad, grad1);
  gradient_of_one_set(pairs.batches, boxes2.get(), count2, 1, boxes1.get(), count1, count2,
                      iou_grad, grad2);
}

}  // namespace

void box_iou(const BoxPairs& pairs, void* ious) {
  if (pairs.batches == 0 || pairs.count1 == 0 || pairs.count2 == 0) return;
  if (pairs.rotated) {
    return visit_wide_floating(pairs.dtype, [&](auto element) {
      rotated_ious(pairs, static_cast<decltype(element)*>(ious));
    });
  }
  const auto planes = scratch<char>(pairs.batches, 4, pairs.count2, size_of(pairs.dtype));
  transpose_each(pairs.dtype, pairs.batches, pairs.count2, 4, pairs.boxes2.rows, planes.get());
  const auto fill_rows = OPWHEEL_FOR_CPU(iou_rows);
  parallel_for(pairs.batches * pairs.count1, pairs.count2, [&](int64_t begin, int64_t end) {
    fill_rows(pairs, planes.get(), begin, end, ious);
  });
  visit_wide_floating(pairs.dtype, [&](auto element) {
    const int64_t count1 = pairs.count1, count2 = pairs.count2;
    auto* const out = static_cast<decltype(element)*>(ious);
    mend_one_set(pairs.batches, pairs.boxes1, count1, count2, pairs.boxes2, count2, 1, out);
    mend_one_set(pairs.batches, pairs.boxes2, count2, 1, pairs.boxes1, count1, count2, out);
  });
}

void box_iou_backward(const BoxPairs& pairs, const void* iou_grad, void* grad1, void* grad2) {
  visit_wide_floating(pairs.dtype, [&](auto element) {
    using T = decltype(element);
    const auto run = pairs.rotated ? gradients<RotatedBox, T> : gradients<BoxForGradients<T>, T>;
    run(pairs, static_cast<const T*>(iou_grad), static_cast<T*>(grad1), static_cast<T*>(grad2));
  });
}

}  // namespace opwheel::kernels
