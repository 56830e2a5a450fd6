#include "kernels/common/sum_per_item.cuh"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/memory.cuh"
#include "kernels/vision/paste_masks.h"

namespace opwheel::kernels::cuda {
namespace {

struct PastedBox {
  PasteAxis rows, columns;
};

__global__ void place_boxes(Pasting problem, PastedBox* boxes) {
  for (const int64_t i : each_thread(problem.count)) {
    boxes[i] = {{problem, i, true}, {problem, i, false}};
  }
}

Scratch<PastedBox> boxes_of(const Pasting& problem) {
  Scratch<PastedBox> boxes(problem.count);
  launch_threads(place_boxes, problem.count, problem, boxes.get());
  return boxes;
}

// The images are 0 already. A warp takes a row, and writes the part of it that is in the box.
template <class T, class W = Wide<T>>
__global__ void paste(Pasting problem, const PastedBox* __restrict__ boxes,
                      const W* __restrict__ masks, T* __restrict__ images) {
  for (const int64_t line : each_warp(problem.count * problem.height)) {
    const int64_t number = line / problem.height, y = line % problem.height;
    const PasteAxis &rows = boxes[number].rows, &columns = boxes[number].columns;
    if (y < rows.first || y >= rows.last) continue;
    const Blend down = rows.at(y);
    for (int64_t x = columns.first + lane(); x < columns.last; x += kWarp) {
      const Blend across = columns.at(x);
      const auto blended = [](const Blend& blend, const auto& at) {
        return at(blend.low) * static_cast<W>(1 - blend.fraction) +
               at(blend.high) * static_cast<W>(blend.fraction);
      };
      images[line * problem.width + x] = narrow<T>(blended(down, [&](int64_t row) {
        return blended(across, [&](int64_t column) {
          if (!rows.is_in_mask(row) || !columns.is_in_mask(column)) return W{0};
          return masks[(number * problem.mask_height + row) * problem.mask_width + column];
        });
      }));
    }
  }
}

// For sum_per_item: each place of a mask collects from the pixels that read it.
template <class W>
struct PlaceSums {
  __device__ double share(int64_t item, int first, int step) const {
    const int64_t line = item / problem.mask_width, column = item % problem.mask_width;
    const int64_t number = line / problem.mask_height, row = line % problem.mask_height;
    const PasteAxis &rows = boxes[number].rows, &columns = boxes[number].columns;
    const int64_t top = rows.bound_of_readers(row, false),
                  bottom = rows.bound_of_readers(row, true);
    const int64_t right = columns.bound_of_readers(column, true);
    double sum = 0;
    for (int64_t x = columns.bound_of_readers(column, false) + first; x < right; x += step) {
      const Blend across = columns.at(x);
      if (!across.reads(column)) continue;
      for (int64_t y = top; y < bottom; ++y) {
        const Blend down = rows.at(y);
        if (!down.reads(row)) continue;
        sum += images[(number * problem.height + y) * problem.width + x] * down.share_of(row) *
               across.share_of(column);
      }
    }
    return sum;
  }

  __device__ void store(int64_t item, double sum) const { masks[item] = static_cast<W>(sum); }

  Pasting problem;
  const PastedBox* boxes;
  const W* images;
  W* masks;
};

}  // namespace

void paste_masks(const Pasting& problem, const void* masks, void* images) {
  const int64_t lines = problem.count * problem.height;
  cuda::fill_zero(images, lines * problem.width * size_of(problem.dtype));
  const Scratch<PastedBox> boxes = boxes_of(problem);
  visit_floating(problem.dtype, [&](auto element) {
    launch_warps(paste<decltype(element)>, lines, problem, boxes.get(), masks, images);
  });
}
OPWHEEL_CUDA_TWIN(paste_masks);

void paste_masks_backward(const Pasting& problem, const void* images, void* masks) {
  const Scratch<PastedBox> boxes = boxes_of(problem);
  visit_wide_floating(problem.dtype, [&](auto element) {
    using W = decltype(element);
    const PlaceSums<W> sums{problem, boxes.get(), static_cast<const W*>(images),
                            static_cast<W*>(masks)};
    sum_per_item(sums, problem.count * problem.mask_height * problem.mask_width,
                 problem.width / problem.mask_width);
  });
}
OPWHEEL_CUDA_TWIN(paste_masks_backward);

}  // namespace opwheel::kernels::cuda
