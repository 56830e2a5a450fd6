#include "kernels/vision/deform_conv2d.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "kernels/common/matrices.h"
#include "kernels/common/memory.h"
#include "kernels/common/parallel.h"
#include "kernels/vision/totals.h"

namespace opwheel::kernels {
namespace {

// A multiple of the product's rows and of the transposition's squares.
constexpr int64_t kRunPixels = 48;

// The backward passes share out channels, so that no two threads add to one place. The blocks
// depend on the shapes alone, and so does the order of every sum.
class ChannelBlocks {
 public:
  // There are `copies` tasks for each block.
  ChannelBlocks(const DeformConv& conv, int64_t copies)
      : group_size_(conv.channels / conv.offset_groups),
        size_(std::min<int64_t>(copies * conv.channels >= 8 * 64 ? 64 : 32, group_size_)),
        per_group_((group_size_ + size_ - 1) / size_),
        count_(per_group_ * conv.offset_groups) {}

  int64_t count() const { return count_; }
  int64_t per_offset_group() const { return per_group_; }
  int64_t largest() const { return size_; }
  int64_t first(int64_t block) const {
    return block / per_group_ * group_size_ + block % per_group_ * size_;
  }
  int64_t size(int64_t block) const {
    return std::min(size_, group_size_ - block % per_group_ * size_);
  }

 private:
  int64_t group_size_, size_, per_group_, count_;
};

// The part of a run's channels that lies in one weight group.
struct GroupPart {
  int64_t first_filter, filters;
  int64_t in_run, in_group, channels;
};

template <class Body>
void for_each_group(const DeformConv& conv, int64_t first_channel, int64_t channels,
                    const Body& body) {
  const int64_t size = conv.channels / conv.groups, filters = conv.filters / conv.groups;
  int64_t group = first_channel / size, in_group = first_channel % size;
  for (int64_t done = 0; done < channels; ++group, in_group = 0) {
    const int64_t count = std::min(size - in_group, channels - done);
    body(GroupPart{group * filters, filters, done, in_group, count});
    done += count;
  }
}

template <class T>
void forward(const DeformConv& conv, const T* weight, const T* bias, char* out) {
  const DType dtype = wide(conv.dtype);
  const int64_t channels = conv.channels, filters = conv.filters, positions = conv.positions();
  const int64_t depth = channels / conv.groups * positions, pixels = conv.out_pixels();
  const auto weights = scratch<T>(depth, filters);  // [channels / groups, positions, filters]
  transpose_each(dtype, 1, filters, depth, weight, weights.get());
  const std::vector<T> zeros(std::max(channels, filters));
  const auto sample = OPWHEEL_FOR_CPU(sample_input);
  const auto multiply = OPWHEEL_FOR_CPU(add_product);
  const auto transpose = OPWHEEL_FOR_CPU(transpose_block);

  const int64_t runs = (pixels + kRunPixels - 1) / kRunPixels,
                together = channels / conv.offset_groups;
  parallel_for(
      conv.images * runs, kRunPixels * (channels * positions + depth * filters / 16),
      [&](int64_t begin, int64_t end) {
        const auto samples = scratch<T>(kRunPixels, channels),
                   sums = scratch<T>(kRunPixels, filters);
        for (int64_t task = begin; task < end; ++task) {
          const int64_t image = task / runs, first = task % runs * kRunPixels;
          const int64_t count = std::min(kRunPixels, pixels - first);
          for (int64_t i = 0; i < count; ++i)
            std::copy_n(bias ? bias : zeros.data(), filters, &sums[i * filters]);
          Totals<T> totals(sums.get(), count, filters, filters);
          for (int64_t position = 0; position < positions; ++position) {
            totals.expect_term();
            for (int64_t channel = 0; channel < channels; channel += together) {
              sample(conv, {image, first, count, position, channel, together, &samples[channel],
                            channels, zeros.data()});
            }
            for_each_group(conv, 0, channels, [&](const GroupPart& part) {
              multiply({dtype,
                        count,
                        part.filters,
                        part.channels,
                        {&samples[part.in_run], channels},
                        {&weights[position * filters + part.first_filter], positions * filters},
                        {&sums[part.first_filter], filters}});
            });
          }
          totals.finish();
          transpose(count, filters, dtype, {sums.get(), filters}, conv.dtype,
                    {out + (image * filters * pixels + first) * size_of(conv.dtype), pixels});
        }
      });
}

// `parts` is [images, blocks, positions, 3, out_pixels]: each block's share of three gradients.
template <class T>
void add_up_blocks(const DeformConv& conv, int64_t blocks_per_group, const T* parts, T* offset_grad,
                   T* mask_grad) {
  const int64_t positions = conv.positions(), pixels = conv.out_pixels();
  parallel_for(conv.images * conv.offset_groups * positions, 3 * pixels * blocks_per_group,
               [&](int64_t begin, int64_t end) {
                 for (int64_t plane = begin; plane < end; ++plane) {
                   for (int kind = 0; kind < (mask_grad ? 3 : 2); ++kind) {
                     T* out = kind == 2 ? mask_grad + plane * pixels
                                        : offset_grad + (2 * plane + kind) * pixels;
                     std::fill_n(out, pixels, 0);
                     Totals<T> totals(out, 1, pixels, pixels);
                     for (int64_t i = 0; i < blocks_per_group; ++i) {
                       totals.expect_term();
                       const int64_t block = plane / positions * blocks_per_group + i;
                       const T* part =
                           parts + ((block * positions + plane % positions) * 3 + kind) * pixels;
                       for (int64_t pixel = 0; pixel < pixels; ++pixel) out[pixel] += part[pixel];
                     }
                     totals.finish();
                   }
                 }
               });
}

template <class T>
void add_totals(GradientTile tile, int64_t pixels, int64_t channels) {
  T* sums = static_cast<T*>(tile.sums);
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    if (tile.terms[pixel] < GradientTile::kTermsInTile) continue;
    for (int64_t i = pixel * channels; i < (pixel + 1) * channels; ++i)
      sums[i] = static_cast<T>(tile.totals[i] + sums[i]);
  }
}

template <class T>
void backward(const DeformConv& conv, const T* weight, const T* out_grad, T* input_grad,
              T* offset_grad, T* mask_grad) {
  const int64_t filters = conv.filters, positions = conv.positions(), pixels = conv.out_pixels();
  const int64_t group_size = conv.channels / conv.groups, in_pixels = conv.in_pixels();
  const auto weights = scratch<T>(positions, filters, group_size);
  transpose_each(conv.dtype, 1, filters * group_size, positions, weight, weights.get());
  const ChannelBlocks blocks(conv, conv.images);
  const auto parts = scratch<T>(conv.images, blocks.count(), positions, 3, pixels);
  const std::vector<T> zeros(blocks.largest());
  const auto spread = OPWHEEL_FOR_CPU(spread_samples);
  const auto multiply = OPWHEEL_FOR_CPU(add_product);
  const auto transpose = OPWHEEL_FOR_CPU(transpose_block);

  parallel_for(
      conv.images * blocks.count(), pixels * positions * blocks.largest(),
      [&](int64_t begin, int64_t end) {
        const auto samples = scratch<T>(kRunPixels, blocks.largest()),
                   tile = scratch<T>(in_pixels + 1, blocks.largest()),
                   grads = scratch<T>(kRunPixels, filters);
        const auto totals = scratch<double>(in_pixels + 1, blocks.largest());
        const auto terms = scratch<int64_t>(in_pixels + 1);
        const GradientTile gradient{tile.get(), totals.get(), terms.get()};
        for (int64_t task = begin; task < end; ++task) {
          const int64_t image = task / blocks.count(),
                        channel = blocks.first(task % blocks.count());
          const int64_t width = blocks.size(task % blocks.count());
          // The filters that see these channels.
          const int64_t per_group = filters / conv.groups, low = channel / group_size * per_group,
                        high = ((channel + width - 1) / group_size + 1) * per_group;
          std::fill_n(tile.get(), (in_pixels + 1) * width, 0);
          std::fill_n(terms.get(), in_pixels + 1, 0);
          for (int64_t first = 0; first < pixels; first += kRunPixels) {
            const int64_t count = std::min(kRunPixels, pixels - first);
            if (low < high) {
              transpose(high - low, count, conv.dtype,
                        {out_grad + (image * filters + low) * pixels + first, pixels}, conv.dtype,
                        {grads.get() + low, filters});
            }
            for (int64_t position = 0; position < positions; ++position) {
              std::fill_n(samples.get(), count * width, 0);
              for_each_group(conv, channel, width, [&](const GroupPart& part) {
                const T* right =
                    weights.get() + (position * filters + part.first_filter) * group_size;
                multiply({conv.dtype,
                          count,
                          part.channels,
                          part.filters,
                          {grads.get() + part.first_filter, filters},
                          {right + part.in_group, group_size},
                          {&samples[part.in_run], width}});
              });
              spread(conv,
                     {image, first, count, position, channel, width, samples.get(), width,
                      zeros.data()},
                     gradient, &parts[(task * positions + position) * 3 * pixels]);
            }
          }
          add_totals<T>(gradient, in_pixels, width);
          transpose(in_pixels, width, conv.dtype, {tile.get(), width}, conv.dtype,
                    {input_grad + (image * conv.channels + channel) * in_pixels, in_pixels});
        }
      });
  add_up_blocks(conv, blocks.per_offset_group(), parts.get(), offset_grad, mask_grad);
}

template <class T>
void weight_backward(const DeformConv& conv, const T* out_grad, T* weight_grad) {
  const int64_t filters = conv.filters, positions = conv.positions(), pixels = conv.out_pixels();
  const int64_t group_size = conv.channels / conv.groups;
  const auto sums = scratch<T>(positions, filters, group_size);
  fill_zero(sums.get(), positions * filters * group_size * sizeof(T));
  const ChannelBlocks blocks(conv, positions);
  const std::vector<T> zeros(blocks.largest());
  const auto sample = OPWHEEL_FOR_CPU(sample_input);
  const auto multiply = OPWHEEL_FOR_CPU(add_product);

  parallel_for(positions * blocks.count(), conv.images * pixels * blocks.largest(),
               [&](int64_t begin, int64_t end) {
                 const auto samples = scratch<T>(kRunPixels, blocks.largest());
                 for (int64_t task = begin; task < end; ++task) {
                   const int64_t position = task / blocks.count(),
                                 channel = blocks.first(task % blocks.count());
                   const int64_t width = blocks.size(task % blocks.count());
                   const auto sums_of = [&](const GroupPart& part) {
                     return sums.get() + (position * filters + part.first_filter) * group_size +
                            part.in_group;
                   };
                   std::vector<Totals<T>> totals;
                   for_each_group(conv, channel, width, [&](const GroupPart& part) {
                     totals.emplace_back(sums_of(part), part.filters, part.channels, group_size);
                   });
                   for (int64_t image = 0; image < conv.images; ++image) {
                     for (int64_t first = 0; first < pixels; first += kRunPixels) {
                       for (Totals<T>& each : totals) each.expect_term();
                       const int64_t count = std::min(kRunPixels, pixels - first);
                       const T* grads = out_grad + image * filters * pixels + first;
                       sample(conv, {image, first, count, position, channel, width, samples.get(),
                                     width, zeros.data()});
                       for_each_group(conv, channel, width, [&](const GroupPart& part) {
                         multiply({conv.dtype,
                                   part.filters,
                                   part.channels,
                                   count,
                                   {grads + part.first_filter * pixels, pixels},
                                   {&samples[part.in_run], width},
                                   {sums_of(part), group_size}});
                       });
                     }
                   }
                   for (Totals<T>& each : totals) each.finish();
                 }
               });
  transpose_each(conv.dtype, 1, positions, filters * group_size, sums.get(), weight_grad);
}

template <class T>
void bias_backward(const DeformConv& conv, const T* out_grad, T* bias_grad) {
  const int64_t pixels = conv.out_pixels();
  parallel_for(conv.filters, conv.images * pixels, [&](int64_t begin, int64_t end) {
    for (int64_t filter = begin; filter < end; ++filter) {
      // Several sums, so that none waits for the one before.
      constexpr int kSums = 8;
      double sums[kSums] = {};
      for (int64_t image = 0; image < conv.images; ++image) {
        const T* grads = out_grad + (image * conv.filters + filter) * pixels;
        int64_t pixel = 0;
        for (; pixel + kSums <= pixels; pixel += kSums) {
          for (int i = 0; i < kSums; ++i) sums[i] += grads[pixel + i];
        }
        for (; pixel < pixels; ++pixel) sums[0] += grads[pixel];
      }
      bias_grad[filter] = std::accumulate(sums, sums + kSums, 0.0);
    }
  });
}

}  // namespace

void deform_conv2d(const DeformConv& conv, const void* weight, const void* bias, void* out) {
  if (conv.filters == 0) return;
  visit_wide_floating(wide(conv.dtype), [&](auto element) {
    using T = decltype(element);
    forward(conv, static_cast<const T*>(weight), static_cast<const T*>(bias),
            static_cast<char*>(out));
  });
}

void deform_conv2d_backward(const DeformConv& conv, const void* weight, const void* out_grad,
                            void* input_grad, void* offset_grad, void* mask_grad) {
  visit_wide_floating(conv.dtype, [&](auto element) {
    using T = decltype(element);
    backward(conv, static_cast<const T*>(weight), static_cast<const T*>(out_grad),
             static_cast<T*>(input_grad), static_cast<T*>(offset_grad), static_cast<T*>(mask_grad));
  });
}

void deform_conv2d_weight_backward(const DeformConv& conv, const void* out_grad, void* weight_grad,
                                   void* bias_grad) {
  if (conv.filters == 0) return;
  visit_wide_floating(conv.dtype, [&](auto element) {
    using T = decltype(element);
    weight_backward(conv, static_cast<const T*>(out_grad), static_cast<T*>(weight_grad));
    bias_backward(conv, static_cast<const T*>(out_grad), static_cast<T*>(bias_grad));
  });
}

}  // namespace opwheel::kernels
