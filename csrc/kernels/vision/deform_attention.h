// Multi-scale deformable attention: each head of a query sums bilinear samples of several maps.
#pragma once

#include <cstdint>

#include "kernels/common/cpu.h"
#include "kernels/common/dtype.h"
#include "kernels/common/portable.h"

namespace opwheel::kernels {

// The kernels number an image's pixels in 32 bits, with room for those around a level.
constexpr int64_t kMostAttendedPixels = int64_t{1} << 30;

// Each is a map among the pixels of an image. They may overlap.
struct Levels {
  int64_t count;
  const int64_t* shapes;  // [count, 2]: height, width
  const int64_t* starts;
};

// The result is [images, queries, heads, channels].
struct DeformAttention {
  DType dtype;  // float32 or float64
  int64_t images, pixels, heads, channels, queries, points;
  Levels levels;
  const void* value;      // [images, pixels, heads, channels]
  const void* locations;  // [images, queries, heads, levels, points, 2]
  const void* weights;    // [images, queries, heads, levels, points]
};

struct AttentionGrads {
  void *value, *locations, *weights;
};

OPWHEEL_PORTABLE inline bool level_fits(const Levels& levels, int64_t level, int64_t pixels) {
  const int64_t height = levels.shapes[2 * level], width = levels.shapes[2 * level + 1];
  const int64_t start = levels.starts[level];
  if (height < 0 || width < 0 || start < 0 || start > pixels) return false;
  return height <= pixels && width <= pixels && height * width <= pixels - start;
}

// The other kernels rely on it.
bool levels_fit(const Levels& levels, int64_t pixels);

// These two need a result that is not empty, and a sample for each query.
void deform_attention(const DeformAttention& problem, void* out);
void deform_attention_backward(const DeformAttention& problem, const void* out_grad,
                               AttentionGrads grads);

// The level of each of a query's samples, so that vectors may span levels.
struct SampleLevels {
  const int32_t *heights, *widths, *starts;
};

// Some queries of one head of one image.
struct HeadTask {
  int64_t image, head, first_query, last_query;
  SampleLevels levels;
  const void* rows;  // the head's channels in each pixel
  int64_t row_step;
  const void* zeros;  // a row, which stands for every pixel outside a level
};

// `totals` is workspace for a row.
template <Isa>
void attend(const DeformAttention& problem, const HeadTask& task, double* totals, void* out);

// Workspace for a head's gradient, with a row for each pixel and one for all outside. `sums` and
// `counts` start as 0. A row moves to `totals` whenever it grows long: Note [Sums of groups].
struct HeadSums {
  void* sums;
  int64_t* counts;
  double* totals;
};

// The task must have all queries.
template <Isa>
void attend_backward(const DeformAttention& problem, const HeadTask& task, const void* out_grad,
                     HeadSums workspace, AttentionGrads grads);

}  // namespace opwheel::kernels
