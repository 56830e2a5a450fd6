// A team of lanes takes each sample, and goes across the channels of its offset group. Those lie
// together in the input and, within a group, in the matrix.
#include <cmath>

#include "kernels/common/indices.cuh"
#include "kernels/common/matrices.h"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/memory.cuh"
#include "kernels/cuda/warp.cuh"
#include "kernels/vision/bilinear.h"
#include "kernels/vision/deform_samples.cuh"

namespace opwheel::kernels::cuda {
namespace {

// The samples of a chunk, which are [rows, offset_groups, positions].
struct ChunkSamples : Chunk {
  ChunkSamples(const DeformConv& conv, Chunk chunk)
      : Chunk(chunk),
        count(rows * conv.offset_groups * conv.positions()),
        channels(conv.channels / conv.offset_groups),
        group_size(conv.channels / conv.groups),
        group_gap(conv.groups > 1 ? (conv.positions() - 1) * group_size : 0) {
    // A team fills a 32-byte sector. Past that, several channels to a lane repay finding a sample.
    constexpr int kSector = 8, kChannelsPerLane = 8;
    while (lanes < kWarp && (lanes < kSector ? lanes : lanes * kChannelsPerLane) < channels) {
      lanes *= 2;
    }
  }

  OPWHEEL_PORTABLE int64_t warps() const { return divide_up(count * lanes, kWarp); }
  __device__ int64_t sample_of(int64_t warp) const {
    return (warp * kWarp + lane()) >> __popc(lanes - 1);
  }
  __device__ int lane_in_team() const { return lane() & (lanes - 1); }

  // How far a channel lies from channel 0 of the same row and position, in the matrix.
  __device__ int64_t column_of(int64_t channel) const {
    return group_gap == 0 ? channel : channel + channel / group_size * group_gap;
  }

  int64_t count, channels;  // of an offset group
  int64_t group_size, group_gap;
  int lanes = 1;
};

// One sample and the four pixels around it: top left, top right, bottom left, bottom right.
template <class T>
struct Sample {
  // A sample exactly one pixel above or left of the image is 0, but as upstream has it, its offset
  // has a gradient: hence `with_rim`.
  __device__ Sample(const DeformConv& conv, const ChunkSamples& samples, int64_t number,
                    bool with_rim) {
    const ConvAxis &y = conv.y, &x = conv.x;
    const int64_t position = number % conv.positions(), line = number / conv.positions();
    const int64_t row = line / conv.offset_groups, pixels = conv.out_pixels();
    const int64_t pixel = (samples.first_row + row) % pixels;
    image = (samples.first_row + row) / pixels;
    offset_group = line % conv.offset_groups;
    const int64_t plane = (image * conv.offset_groups + offset_group) * conv.positions() + position;
    in_matrix = row * conv.channels * conv.positions() + position * samples.group_size;
    in_offset = 2 * plane * pixels + pixel;
    in_mask = plane * pixels + pixel;
    mask = conv.mask ? static_cast<const T*>(conv.mask)[in_mask] : 1;

    const auto regular = [](const ConvAxis& axis, int64_t out, int64_t tap) {
      return static_cast<T>(out * axis.stride + tap * axis.dilation - axis.padding);
    };
    const T* const offset = static_cast<const T*>(conv.offset) + in_offset;
    T at_y = regular(y, pixel / x.out, position / x.kernel) + offset[0];
    T at_x = regular(x, pixel % x.out, position % x.kernel) + offset[pixels];
    // NaN fails these too.
    is_near = (with_rim ? at_y >= -1 && at_x >= -1 : at_y > -1 && at_x > -1) &&
              at_y < static_cast<T>(y.size) && at_x < static_cast<T>(x.size);
    if (!is_near) at_y = at_x = -2;
    between = {at_x - std::floor(at_x), at_y - std::floor(at_y)};
    top = static_cast<int64_t>(std::floor(at_y));
    left = static_cast<int64_t>(std::floor(at_x));
    OPWHEEL_CUDA_UNROLL
    for (int c = 0; c < 4; ++c) {
      const int64_t in_y = top + c / 2, in_x = left + c % 2;
      is_inside[c] = in_y >= 0 && in_y < y.size && in_x >= 0 && in_x < x.size;
      in_input[c] = ((image * y.size + in_y) * x.size + in_x) * conv.channels;
      weights[c] = between.share(c);
    }
  }

  // This lane's channels.
  __device__ Strided channels(const ChunkSamples& samples) const {
    const int64_t first = offset_group * samples.channels;
    return {first + samples.lane_in_team(), samples.lanes, first + samples.channels};
  }

  __device__ T corner(const T* __restrict__ input, int c, int64_t channel) const {
    return is_inside[c] ? input[in_input[c] + channel] : 0;
  }

  int64_t image, offset_group, top, left;
  int64_t in_matrix, in_input[4];  // of channel 0
  int64_t in_offset, in_mask;
  Bilinear<T> between;
  T weights[4], mask;
  bool is_near, is_inside[4];
};

template <class T>
__global__ void take_samples(DeformConv conv, ChunkSamples samples, const T* __restrict__ input,
                             T* __restrict__ matrix) {
  for (const int64_t warp : each_warp(samples.warps())) {
    if (samples.sample_of(warp) >= samples.count) continue;
    const Sample<T> sample(conv, samples, samples.sample_of(warp), false);
    for (const int64_t channel : sample.channels(samples)) {
      const auto term = [&](int c) { return sample.corner(input, c, channel) * sample.weights[c]; };
      matrix[sample.in_matrix + samples.column_of(channel)] =
          (term(0) + term(1) + (term(2) + term(3))) * sample.mask;
    }
  }
}

// `input_grad` and `mask_grad` are optional. A lane adds up its channels in Sum.
template <class T, class Sum>
__global__ void spread_grads(DeformConv conv, ChunkSamples samples, const T* __restrict__ input,
                             const T* __restrict__ matrix, double* input_grad, T* offset_grad,
                             T* mask_grad) {
  for (const int64_t warp : each_warp(samples.warps())) {
    const bool is_active = samples.sample_of(warp) < samples.count;
    const Sample<T> sample(conv, samples, is_active ? samples.sample_of(warp) : 0, true);
    Sum dots[4] = {};
    for (const int64_t channel : is_active ? sample.channels(samples) : Strided{}) {
      const T grad = matrix[sample.in_matrix + samples.column_of(channel)];
      OPWHEEL_CUDA_UNROLL
      for (int c = 0; c < 4; ++c)
        dots[c] = std::fma(Sum{grad}, Sum{sample.corner(input, c, channel)}, dots[c]);
      OPWHEEL_CUDA_UNROLL
      for (int c = 0; c < 4; ++c) {
        if (!input_grad || !sample.is_inside[c]) continue;
        atomic_add(input_grad + sample.in_input[c] + channel,
                   double{grad * (sample.weights[c] * sample.mask)});
      }
    }
    const Bilinear<Sum> between{sample.between.across, sample.between.down};
    const auto total = [&](Sum share) {
      return warp_reduce(static_cast<T>(share), Plus{}, samples.lanes);
    };
    const T of_y = total(between.slope_down(dots));
    const T of_x = total(between.slope_across(dots));
    const T of_mask = mask_grad ? total(between.value(dots)) : 0;
    if (!is_active || samples.lane_in_team() != 0) continue;
    offset_grad[sample.in_offset] = of_y * sample.mask;
    offset_grad[sample.in_offset + conv.out_pixels()] = of_x * sample.mask;
    if (mask_grad) mask_grad[sample.in_mask] = of_mask;
  }
}

// A deterministic call sorts the samples by the cell that they lie in, and each pixel collects from
// the four cells around it. A cell goes by the pixel at its top left, which may be at -1.
struct Cells {
  Cells(const DeformConv& conv, Chunk chunk)
      : first_image(chunk.first_row / conv.out_pixels()),
        images(divide_up(chunk.first_row + chunk.rows, conv.out_pixels()) - first_image),
        count(images * conv.offset_groups * (conv.y.size + 1) * (conv.x.size + 1)) {}

  __device__ int64_t at(const DeformConv& conv, int64_t image, int64_t offset_group, int64_t top,
                        int64_t left) const {
    const int64_t plane = (image - first_image) * conv.offset_groups + offset_group;
    return (plane * (conv.y.size + 1) + top + 1) * (conv.x.size + 1) + left + 1;
  }

  int64_t first_image, images, count;
};

// What a sample gives to its four pixels.
template <class T>
struct Shares {
  int64_t in_matrix;
  T weights[4];
};

// A sample away from the image goes to a cell after the last.
template <class T>
__global__ void place_samples(DeformConv conv, ChunkSamples samples, Cells cells, int64_t* cell_of,
                              Shares<T>* shares) {
  for (const int64_t i : each_thread(samples.count)) {
    const Sample<T> sample(conv, samples, i, true);
    cell_of[i] = sample.is_near
                     ? cells.at(conv, sample.image, sample.offset_group, sample.top, sample.left)
                     : cells.count;
    shares[i].in_matrix = sample.in_matrix;
    OPWHEEL_CUDA_UNROLL
    for (int c = 0; c < 4; ++c) shares[i].weights[c] = sample.weights[c] * sample.mask;
  }
}

template <class T>
__global__ void collect_samples(DeformConv conv, ChunkSamples samples, Cells cells,
                                const int64_t* __restrict__ ptr, const int64_t* __restrict__ order,
                                const Shares<T>* __restrict__ shares, const T* __restrict__ matrix,
                                double* __restrict__ input_grad) {
  const int64_t per_image = conv.in_pixels() * conv.channels;
  for (const int64_t i : each_thread(cells.images * per_image)) {
    const int64_t channel = i % conv.channels, pixel = i / conv.channels,
                  line = pixel / conv.x.size;
    const int64_t own =
        cells.at(conv, cells.first_image + line / conv.y.size, channel / samples.channels,
                 line % conv.y.size, pixel % conv.x.size);
    const T* const grads = matrix + samples.column_of(channel);
    double sum = 0;
    for (int c = 0; c < 4; ++c) {
      const int64_t cell = own - c / 2 * (conv.x.size + 1) - c % 2;
      for (int64_t j = ptr[cell], last = ptr[cell + 1]; j < last; ++j) {
        const Shares<T>& of_sample = shares[order[j]];
        sum += grads[of_sample.in_matrix] * of_sample.weights[c];
      }
    }
    input_grad[cells.first_image * per_image + i] += sum;
  }
}

template <class T>
void collect_in_order(const DeformConv& conv, const ChunkSamples& samples, const void* matrix,
                      double* input_grad) {
  if (conv.in_pixels() == 0) return;
  const Cells cells(conv, samples);
  const Scratch<int64_t> cell_of(samples.count), order(samples.count), ptr(cells.count + 2);
  const Scratch<Shares<T>> shares(samples.count);
  launch_threads(place_samples<T>, samples.count, conv, samples, cells, cell_of.get(),
                 shares.get());
  cuda::sort_by_group(cell_of.get(), samples.count, cells.count + 1, ptr.get(), order.get());
  launch_threads(collect_samples<T>, cells.images * conv.in_pixels() * conv.channels, conv, samples,
                 cells, ptr.get(), order.get(), shares.get(), matrix, input_grad);
}

}  // namespace

void sample_chunk(const DeformConv& conv, Chunk chunk, void* matrix) {
  const ChunkSamples samples(conv, chunk);
  visit_wide_floating(conv.dtype, [&](auto element) {
    launch_warps(take_samples<decltype(element)>, samples.warps(), conv, samples, conv.input,
                 matrix);
  });
}

void spread_chunk(const DeformConv& conv, Chunk chunk, const void* matrix_grad, double* input_grad,
                  void* offset_grad, void* mask_grad) {
  const ChunkSamples samples(conv, chunk);
  visit_wide_floating(conv.dtype, [&](auto element) {
    using T = decltype(element);
    const bool are_long = samples.channels > samples.lanes * kBlockDepth;
    launch_warps(are_long ? spread_grads<T, double> : spread_grads<T, T>, samples.warps(), conv,
                 samples, conv.input, matrix_grad, call().deterministic ? nullptr : input_grad,
                 offset_grad, mask_grad);
    if (call().deterministic) collect_in_order<T>(conv, samples, matrix_grad, input_grad);
  });
}

}  // namespace opwheel::kernels::cuda
