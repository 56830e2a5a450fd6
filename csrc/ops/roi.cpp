// roi_align, roi_pool, their position-sensitive forms, and roi_align_rotated.
#include "kernels/vision/roi.h"

#include <algorithm>

#include "ops/checks.h"
#include "ops/table_lines.h"
#include "ops/tensors.h"

namespace opwheel::ops {
namespace {

using kernels::Binning;

// Work grows with a fixed ratio, so an absurd one would look like a hang.
constexpr int64_t kLargestSamplingRatio = 4096;
// For rotated rois it grows with the square.
constexpr int64_t kLargestRotatedRatio = 64;

struct Sampling {
  double spatial_scale;
  Binning binning;
  int64_t ratio = 0;
  bool aligned = false;
};

// Gives the rois contiguous, in the dtype that the map is computed in.
Tensor checked_rois(const Tensor& rois, int64_t images, DType map_dtype, Binning binning) {
  check_floating("rois", rois);
  check_rank("rois", rois, 2);
  const int fields = kernels::roi_fields(binning);
  check_shape("rois", rois, {rois.size(0), fields});
  const Tensor converted = dense(rois, wide(map_dtype));
  const int64_t count = rois.size(0);
  constexpr int64_t kMostImagesInFloat32 = (1 << 24) + 1;
  if (count > 0 && images > kMostImagesInFloat32 && rois.dtype() == DType::Float64 &&
      converted.dtype() != DType::Float64) {
    fail("rois are read in float32, which cannot hold each batch index, since the batch size is ",
         images);
  }
  if (OPWHEEL_KERNEL(rois_are_valid)(converted.dtype(), binning, converted.data(), count, images)) {
    return converted;
  }
  const Tensor readable = on_host(converted);
  visit_wide_floating(readable.dtype(), [&](auto element) {
    const auto* values = data_of<decltype(element)>(readable);
    for (int64_t i = 0; i < count; ++i) {
      const auto* roi = values + fields * i;
      const double image = roi[0], width = roi[3], height = roi[4];
      if (!kernels::fits_batch(image, images)) {
        fail("rois[", i, "] has the batch index ", image, ", but the batch size is ", images);
      } else if (!kernels::is_valid_roi(binning, roi, images)) {
        fail("rois[", i, "] has the width ", width, " and the height ", height,
             ", but neither may be negative");
      }
    }
  });
  return converted;
}

// A kernel's problem, and the tensors that it points into.
struct Prepared {
  Prepared(Tensor map, Tensor rois, Tensor pooled, const Sampling& sampling)
      : map(std::move(map)), rois(std::move(rois)), pooled(std::move(pooled)) {
    const bool is_rotated = sampling.binning == Binning::Rotated;
    check_between("sampling_ratio", sampling.ratio, INT64_MIN,
                  is_rotated ? kLargestRotatedRatio : kLargestSamplingRatio);
    if (is_rotated && sampling.spatial_scale < 0) {
      fail("spatial_scale must not be negative, but is ", sampling.spatial_scale);
    }
    const Shape in = this->map.shape(), out = this->pooled.shape();
    problem = {this->map.dtype(),
               in[0],
               in[1],
               in[2],
               in[3],
               is_channels_last(this->map),
               out[0],
               this->rois.data(),
               out[2],
               out[3],
               sampling.spatial_scale,
               sampling.binning,
               sampling.ratio,
               sampling.aligned};
  }

  Tensor map, rois, pooled;
  kernels::Pooling problem;
};

int64_t channels_per_bin(int64_t channels, int64_t height, int64_t width) {
  if (height == 0 || width == 0 || channels % height != 0 || channels / height % width != 0) {
    fail("input has ", channels,
         " channels, which is no multiple of pooled_height * pooled_width, ", height, " * ", width);
  }
  return channels / height / width;
}

Prepared prepare_forward(const Tensor& input, const Tensor& rois, int64_t pooled_height,
                         int64_t pooled_width, const Sampling& sampling,
                         bool position_sensitive = false) {
  check_floating("input", input);
  check_rank("input", input, 4);
  check_size("pooled_height", pooled_height);
  check_size("pooled_width", pooled_width);
  Tensor boxes = checked_rois(rois, input.size(0), input.dtype(), sampling.binning);
  const int64_t channels = position_sensitive
                               ? channels_per_bin(input.size(1), pooled_height, pooled_width)
                               : input.size(1);
  return {is_channels_last(input) ? input : dense(input), std::move(boxes),
          allocate({rois.size(0), channels, pooled_height, pooled_width}, input.dtype()), sampling};
}

Prepared prepare_backward(const Tensor& pooled, DType dtype, const Tensor& rois, int64_t images,
                          int64_t height, int64_t width, const Sampling& sampling,
                          bool position_sensitive = false) {
  check_floating("pooled", pooled);
  check_rank("pooled", pooled, 4);
  check_size("images", images);
  check_size("height", height);
  check_size("width", width);
  Tensor boxes = checked_rois(rois, images, dtype, sampling.binning);
  check_shape("pooled", pooled, with_size(pooled.shape(), 0, rois.size(0)));
  const int64_t channels = position_sensitive ? product(pooled.shape(), 1, 4) : pooled.size(1);
  return {allocate({images, channels, height, width}, dtype), std::move(boxes),
          dense(pooled, dtype), sampling};
}

Tensor align(const Tensor& input, const Tensor& rois, int64_t pooled_height, int64_t pooled_width,
             const Sampling& sampling) {
  const Prepared call = prepare_forward(input, rois, pooled_height, pooled_width, sampling);
  OPWHEEL_KERNEL(pool_rois)(call.problem, call.map.data(), call.pooled.data());
  return call.pooled;
}

Tensor spread(const Tensor& pooled, const Tensor& rois, int64_t images, int64_t height,
              int64_t width, const Sampling& sampling) {
  // The CPU adds up a tile at a time, but CUDA in the map itself, and so may rotated rois.
  const bool adds_in_map = on_cuda() || sampling.binning == Binning::Rotated;
  const DType dtype = adds_in_map ? wide(pooled.dtype()) : pooled.dtype();
  const Prepared call = prepare_backward(pooled, dtype, rois, images, height, width, sampling);
  OPWHEEL_KERNEL(roi_align_backward)(call.problem, call.pooled.data(), call.map.data());
  return dense(call.map, pooled.dtype());
}

Tensor roi_align(const Tensor& input, const Tensor& rois, double spatial_scale,
                 int64_t pooled_height, int64_t pooled_width, int64_t sampling_ratio,
                 bool aligned) {
  return align(input, rois, pooled_height, pooled_width,
               {spatial_scale, Binning::Bilinear, sampling_ratio, aligned});
}

Tensor roi_align_backward(const Tensor& pooled, const Tensor& rois, double spatial_scale,
                          int64_t images, int64_t height, int64_t width, int64_t sampling_ratio,
                          bool aligned) {
  return spread(pooled, rois, images, height, width,
                {spatial_scale, Binning::Bilinear, sampling_ratio, aligned});
}

Tensor roi_align_rotated(const Tensor& input, const Tensor& rois, double spatial_scale,
                         int64_t pooled_height, int64_t pooled_width, int64_t sampling_ratio) {
  return align(input, rois, pooled_height, pooled_width,
               {spatial_scale, Binning::Rotated, sampling_ratio});
}

Tensor roi_align_rotated_backward(const Tensor& pooled, const Tensor& rois, double spatial_scale,
                                  int64_t images, int64_t height, int64_t width,
                                  int64_t sampling_ratio) {
  return spread(pooled, rois, images, height, width,
                {spatial_scale, Binning::Rotated, sampling_ratio});
}

// Upstream's schemas make the second results int32.
void check_fits_int32(const Tensor& input, int64_t count, std::string_view of_what) {
  if (count > INT32_MAX) {
    fail("input has shape ", input.shape(), ", which is more ", of_what, " than int32 can number");
  }
}

std::tuple<Tensor, Tensor> roi_pool(const Tensor& input, const Tensor& rois, double spatial_scale,
                                    int64_t pooled_height, int64_t pooled_width) {
  check_rank("input", input, 4);
  check_fits_int32(input, input.size(2) * input.size(3), "pixels");
  Prepared call = prepare_forward(input, rois, pooled_height, pooled_width,
                                  {spatial_scale, Binning::ClosedWindow});
  const Tensor argmax = allocate(call.pooled.shape(), DType::Int32);
  call.problem.argmax = data_of<int32_t>(argmax);
  OPWHEEL_KERNEL(pool_rois)(call.problem, call.map.data(), call.pooled.data());
  return {call.pooled, argmax};
}

Tensor roi_pool_backward(const Tensor& pooled, const Tensor& rois, const Tensor& argmax,
                         int64_t images, int64_t height, int64_t width) {
  Prepared call = prepare_backward(pooled, wide(pooled.dtype()), rois, images, height, width,
                                   {1, Binning::ClosedWindow});
  check_dtype("argmax", argmax, DType::Int32);
  check_shape("argmax", argmax, pooled.shape());
  const Tensor winners = dense(argmax);
  call.problem.argmax = data_of<int32_t>(winners);
  if (!OPWHEEL_KERNEL(roi_pool_backward)(call.problem, call.pooled.data(), call.map.data())) {
    const Tensor readable = on_host(winners);
    const int32_t* first = data_of<int32_t>(readable);
    const auto is_outside = [&](int32_t place) { return place < -1 || place >= height * width; };
    // If another thread has mended the tensor since, this stops at its last element.
    fail("argmax holds ", *std::find_if(first, first + winners.numel() - 1, is_outside),
         ", but the count of pixels is ", height * width);
  }
  return dense(call.map, pooled.dtype());
}

// The second result says which channel of the input each element came from.
std::tuple<Tensor, Tensor> ps_pool(const Tensor& input, const Tensor& rois, int64_t pooled_height,
                                   int64_t pooled_width, const Sampling& sampling) {
  check_rank("input", input, 4);
  const int64_t channels = input.size(1);
  check_fits_int32(input, channels, "channels");
  const Prepared call = prepare_forward(input, rois, pooled_height, pooled_width, sampling, true);
  OPWHEEL_KERNEL(ps_pool_rois)(call.problem, call.map.data(), call.pooled.data());
  const Tensor mapping = allocate(call.pooled.shape(), DType::Int32);
  OPWHEEL_KERNEL(number_channels)(rois.size(0), channels, data_of<int32_t>(mapping));
  return {call.pooled, mapping};
}

Tensor ps_spread(const Tensor& pooled, const Tensor& rois, int64_t images, int64_t height,
                 int64_t width, const Sampling& sampling) {
  const Prepared call =
      prepare_backward(pooled, wide(pooled.dtype()), rois, images, height, width, sampling, true);
  OPWHEEL_KERNEL(ps_pool_rois_backward)(call.problem, call.pooled.data(), call.map.data());
  return dense(call.map, pooled.dtype());
}

auto ps_roi_align(const Tensor& input, const Tensor& rois, double spatial_scale,
                  int64_t pooled_height, int64_t pooled_width, int64_t sampling_ratio) {
  return ps_pool(input, rois, pooled_height, pooled_width,
                 {spatial_scale, Binning::Bilinear, sampling_ratio, true});
}

Tensor ps_roi_align_backward(const Tensor& pooled, const Tensor& rois, double spatial_scale,
                             int64_t images, int64_t height, int64_t width,
                             int64_t sampling_ratio) {
  return ps_spread(pooled, rois, images, height, width,
                   {spatial_scale, Binning::Bilinear, sampling_ratio, true});
}

auto ps_roi_pool(const Tensor& input, const Tensor& rois, double spatial_scale,
                 int64_t pooled_height, int64_t pooled_width) {
  return ps_pool(input, rois, pooled_height, pooled_width, {spatial_scale, Binning::OpenWindow});
}

Tensor ps_roi_pool_backward(const Tensor& pooled, const Tensor& rois, double spatial_scale,
                            int64_t images, int64_t height, int64_t width) {
  return ps_spread(pooled, rois, images, height, width, {spatial_scale, Binning::OpenWindow});
}

constexpr GradientText kFixedRois = {"rois", "None"};

// What the ops' schemas and formulas share.
#define FORWARD \
  "(Tensor input, Tensor rois, float spatial_scale, SymInt pooled_height, SymInt pooled_width"
#define FORWARDED "(input, rois, spatial_scale, pooled_height, pooled_width"
#define BACKWARD \
  "(Tensor pooled, Tensor rois, float spatial_scale, SymInt images, SymInt height, SymInt width"
#define POOLED_AGAIN "(grad, rois, spatial_scale, pooled.size(2), pooled.size(3)"
#define MAP_SIZE "input.size(0), input.size(2), input.size(3)"

constexpr void add_ops(TableLines& table) {
  table
      .op<roi_align>("opwheel::roi_align" FORWARD
                     ", int sampling_ratio=-1, bool aligned=False) -> Tensor",
                     {{"input", "_roi_align_backward(grad, rois, spatial_scale, " MAP_SIZE
                                ", sampling_ratio, aligned)"},
                      kFixedRois})
      .linear_in("input")
      .gives(
          "pooled",
          "Pools each roi of input [N, C, H, W] into bins that average bilinear samples. Rois are "
          "[K, 5]: image, x1, y1, x2, y2.");
  table
      .op<roi_pool>(
          "opwheel::roi_pool" FORWARD ") -> (Tensor, Tensor)",
          {{"input", "_roi_pool_backward(grad, rois, result1, " MAP_SIZE ")"}, kFixedRois})
      .tangent("input", "python.read_pixels(input.tangent, rois, result1)")
      .gives("pooled, arg", "roi_align in which a bin is the maximum of whole pixels.");
  table
      .op<ps_roi_align>("opwheel::ps_roi_align" FORWARD
                        ", int sampling_ratio=-1) -> (Tensor, Tensor)",
                        {{"input", "_ps_roi_align_backward(grad, rois, spatial_scale, " MAP_SIZE
                                   ", sampling_ratio)"},
                         kFixedRois})
      .linear_in("input")
      .gives("pooled, channels",
             "An aligned roi_align in which each bin reads channels of its own.");
  table
      .op<ps_roi_pool>(
          "opwheel::ps_roi_pool" FORWARD ") -> (Tensor, Tensor)",
          {{"input", "_ps_roi_pool_backward(grad, rois, spatial_scale, " MAP_SIZE ")"}, kFixedRois})
      .linear_in("input")
      .gives("pooled, channels", "ps_roi_align in which a bin averages whole pixels.");
  table
      .op<roi_align_rotated>(
          "opwheel::roi_align_rotated" FORWARD ", int sampling_ratio=-1) -> Tensor",
          {{"input",
            "_roi_align_rotated_backward(grad, rois, spatial_scale, " MAP_SIZE ", sampling_ratio)"},
           kFixedRois})
      .linear_in("input")
      .gives("pooled",
             "An aligned roi_align for rois [K, 6]: image, cx, cy, width, height, degrees.");

  table
      .op<roi_align_backward>(
          "opwheel::_roi_align_backward" BACKWARD ", int sampling_ratio, bool aligned) -> Tensor",
          {{"pooled", "roi_align" POOLED_AGAIN ", sampling_ratio, aligned)"}, kFixedRois})
      .linear_in("pooled");
  table
      .op<roi_pool_backward>(
          "opwheel::_roi_pool_backward(Tensor pooled, Tensor rois, Tensor argmax, SymInt images, "
          "SymInt height, SymInt width) -> Tensor",
          {{"pooled", "python.read_pixels(grad, rois, argmax)"}, kFixedRois})
      .linear_in("pooled");
  table
      .op<ps_roi_align_backward>(
          "opwheel::_ps_roi_align_backward" BACKWARD ", int sampling_ratio) -> Tensor",
          {{"pooled", "ps_roi_align" POOLED_AGAIN ", sampling_ratio)[0]"}, kFixedRois})
      .linear_in("pooled");
  table
      .op<ps_roi_pool_backward>("opwheel::_ps_roi_pool_backward" BACKWARD ") -> Tensor",
                                {{"pooled", "ps_roi_pool" POOLED_AGAIN ")[0]"}, kFixedRois})
      .linear_in("pooled");
  table
      .op<roi_align_rotated_backward>(
          "opwheel::_roi_align_rotated_backward" BACKWARD ", int sampling_ratio) -> Tensor",
          {{"pooled", "roi_align_rotated" POOLED_AGAIN ", sampling_ratio)"}, kFixedRois})
      .linear_in("pooled");

  table.alias("torchvision::roi_align" FORWARD ", int sampling_ratio, bool aligned) -> Tensor",
              "roi_align" FORWARDED ", sampling_ratio, aligned)");
  table.alias("torchvision::roi_pool" FORWARD ") -> (Tensor, Tensor)", "roi_pool" FORWARDED ")");
  table.alias("torchvision::ps_roi_align" FORWARD ", int sampling_ratio) -> (Tensor, Tensor)",
              "ps_roi_align" FORWARDED ", sampling_ratio)");
  table.alias("torchvision::ps_roi_pool" FORWARD ") -> (Tensor, Tensor)",
              "ps_roi_pool" FORWARDED ")");
  table.alias("detectron2::roi_align_rotated_forward" FORWARD ", int sampling_ratio) -> Tensor",
              "roi_align_rotated" FORWARDED ", sampling_ratio)");
  table.alias(
      "detectron2::roi_align_rotated_backward(Tensor pooled, Tensor rois, float spatial_scale, "
      "SymInt pooled_height, SymInt pooled_width, SymInt batch_size, SymInt channels, "
      "SymInt height, SymInt width, int sampling_ratio) -> Tensor",
      "_roi_align_rotated_backward(pooled, rois, spatial_scale, batch_size, height, width, "
      "sampling_ratio)");
}

}  // namespace

extern constexpr OpFile roi_ops = op_file<add_ops>;

}  // namespace opwheel::ops
