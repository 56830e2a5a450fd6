// Deformable convolution, forward and backward.
//
// On the CPU, for each position of the kernel in turn, a short run of output pixels samples the
// input, all channels at once, and multiplies the samples by that position's weights. The samples
// never leave the cache, so there is no column buffer the size of the image.
#pragma once

#include <cstdint>

#include "kernels/common/cpu.h"
#include "kernels/common/dtype.h"
#include "kernels/common/portable.h"

namespace opwheel::kernels {

struct ConvAxis {
  int64_t size, kernel, stride, padding, dilation, out;
};

struct DeformConv {
  DType dtype;  // float32 or float64, but any floating one for the forward pass on the CPU
  int64_t images, channels, filters, groups, offset_groups;
  ConvAxis y, x;
  const void* input;   // [images, y.size, x.size, channels]
  const void* offset;  // [images, offset_groups, positions, 2, y.out, x.out]
  const void* mask;    // optional: [images, offset_groups, positions, y.out, x.out]

  OPWHEEL_PORTABLE int64_t positions() const { return y.kernel * x.kernel; }
  OPWHEEL_PORTABLE int64_t in_pixels() const { return y.size * x.size; }
  OPWHEEL_PORTABLE int64_t out_pixels() const { return y.out * x.out; }
};

// `weight` is [filters, channels / groups, positions], `bias` is optional, and both are of the wide
// dtype. `out` is [images, filters, y.out, x.out].
void deform_conv2d(const DeformConv& conv, const void* weight, const void* bias, void* out);

// In both, `out_grad` is shaped as `out`. `input_grad` is [images, channels, y.size, x.size], and
// `mask_grad` is optional.
void deform_conv2d_backward(const DeformConv& conv, const void* weight, const void* out_grad,
                            void* input_grad, void* offset_grad, void* mask_grad);
void deform_conv2d_weight_backward(const DeformConv& conv, const void* out_grad, void* weight_grad,
                                   void* bias_grad);

// Some output pixels of one image, at one position of the kernel, in some channels of one offset
// group. Their samples are a matrix of the wide dtype, with a row for each pixel.
struct SampleRun {
  int64_t image, first_pixel, pixels, position, first_channel, channels;
  void* samples;
  int64_t row_step;
  const void* zeros;  // one for each channel, which stand for the pixels outside the image
};

template <Isa>
void sample_input(const DeformConv& conv, const SampleRun& run);

// The input's gradient in some channels. Both arrays are [in_pixels + 1, channels], and their last
// row takes what falls outside. Offsets may send any number of samples to one pixel, so after each
// kTermsInTile terms its sums move on to its totals, which hold nothing until then.
struct GradientTile {
  static constexpr int64_t kTermsInTile = 128;

  void* sums;
  double* totals;
  int64_t* terms;  // of each pixel
};

// From the gradient of the samples. It adds to `tile`, and writes the gradients of the y offset,
// the x offset and the mask to `planes`, which is [3, out_pixels].
template <Isa>
void spread_samples(const DeformConv& conv, const SampleRun& run, GradientTile tile, void* planes);

}  // namespace opwheel::kernels
