// Note [Deformable convolution on CUDA]
// The samples of an output pixel make one row of a matrix, [groups, positions, channels / groups],
// so that each group's convolution is a matrix product. The output pixels of all images are taken
// in chunks, which bounds that matrix's memory.
#pragma once

#include "kernels/vision/deform_conv2d.h"

namespace opwheel::kernels::cuda {

// Consecutive output pixels, counted through all images.
struct Chunk {
  int64_t first_row, rows;
};

// Fills the chunk's matrix.
void sample_chunk(const DeformConv& conv, Chunk chunk, void* matrix);

// From the gradient of the chunk's matrix. It adds to `input_grad`, which is laid out as the input
// is but in double, since offsets may send any number of samples to one pixel. It writes the
// chunk's share of the other two. `mask_grad` is optional.
void spread_chunk(const DeformConv& conv, Chunk chunk, const void* matrix_grad, double* input_grad,
                  void* offset_grad, void* mask_grad);

}  // namespace opwheel::kernels::cuda
