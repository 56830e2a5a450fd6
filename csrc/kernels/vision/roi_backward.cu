// The backward passes of the four upright poolings. Bins add to their pixels with atomics. A
// deterministic call instead gives each pixel one owner, which goes through its image's rois in
// order. So does roi_align with many channels, for which that is faster.
#include "kernels/cuda/check.cuh"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/warp.cuh"
#include "kernels/vision/gradient_sums.cuh"
#include "kernels/vision/roi_rotated.cuh"
#include "kernels/vision/roi_strips.cuh"
#include "kernels/vision/roi_tiles.cuh"
#include "kernels/vision/sorted_rois.cuh"

namespace opwheel::kernels::cuda {
namespace {

template <class Span, class Sum, class W = typename Span::Weight>
__global__ void spread_bins(Pooling problem, MapLayout layout, BinTasks tasks,
                            const Span* __restrict__ spans, const W* __restrict__ pooled,
                            Sum* map) {
  for (const int64_t i : each_thread(tasks.count)) {
    const BinTask task = tasks[i];
    Bin<Span> bin(problem, spans, task.roi, task.bin);
    bin.rows.keep_slice(task.slice, tasks.slices);
    W grads[kBundle];
    OPWHEEL_CUDA_UNROLL
    for (int n = 0; n < kBundle; ++n) {
      grads[n] = n < task.channels ? pooled[tasks.in_pooled(task) + n * tasks.bins] : 0;
    }
    Sum* const plane = map + layout.plane(image_of<W>(problem, task.roi), task.channel, task.bin);
    bin.rows.for_each_tap([&](int row, W row_weight) {
      bin.columns.for_each_tap([&](int column, W weight) {
        Sum* const pixel = plane + row * layout.row_step + column;
        OPWHEEL_CUDA_UNROLL
        for (int n = 0; n < kBundle; ++n) {
          if (n >= task.channels) continue;
          atomic_add(pixel + n * layout.channel_step, Sum{grads[n] * row_weight * weight});
        }
      });
    });
  }
}

// A warp owns a patch of pixels in some channels. Where those are position-sensitive, they are
// channels of one bin.
constexpr int kPatchHeight = 4, kPatchWidth = kWarp / kPatchHeight, kPatchChannels = 8;

struct Patches {
  Patches(const Pooling& problem, const MapLayout& layout)
      : down(divide_up(problem.height, kPatchHeight)),
        across(divide_up(problem.width, kPatchWidth)),
        bins(problem.channels / layout.channels),
        bundles(divide_up(layout.channels, kPatchChannels)),
        count(problem.images * bundles * bins * down * across) {}

  int64_t down, across, bins, bundles, count;
};

// Calls `body(y, x, weight)` for each of `height` by `width` bins that has a tap at the pixel.
template <class Span, class Body>
__device__ void for_each_bin_at(int row, int column, const Span* rows, int64_t height,
                                const Span* columns, int64_t width, const Body& body) {
  // Lanes first seek their own next bins, so that they then do the costly part together.
  const auto seek = [](const Span* spans, int64_t bin, int64_t bins, int pixel) {
    while (bin < bins && !overlaps(spans[bin].reach, pixel, 1)) ++bin;
    return bin;
  };
  const int64_t first_x = seek(columns, 0, width, column);
  if (first_x == width) return;
  for (int64_t y = seek(rows, 0, height, row); y < height; y = seek(rows, y + 1, height, row)) {
    typename Span::Weight row_weight, weight;
    if (!rows[y].find_tap(row, row_weight)) continue;
    for (int64_t x = first_x; x < width; x = seek(columns, x + 1, width, column)) {
      if (columns[x].find_tap(column, weight)) body(y, x, row_weight * weight);
    }
  }
}

// Without `reaches`, the channels are position-sensitive.
template <class Span, class W = typename Span::Weight>
__global__ void collect_bins(Pooling problem, MapLayout layout, Patches patches, RoiLists lists,
                             const Span* __restrict__ spans,
                             const Window<int>* __restrict__ reaches, const W* __restrict__ pooled,
                             W* __restrict__ map) {
  const int64_t bins = problem.bins(), per_plane = patches.down * patches.across;
  const int64_t height = reaches ? problem.pooled_height : 1;
  const int64_t width = reaches ? problem.pooled_width : 1;
  for (const int64_t patch : each_warp(patches.count)) {
    const int top = static_cast<int>(patch % per_plane / patches.across) * kPatchHeight;
    const int left = static_cast<int>(patch % patches.across) * kPatchWidth;
    const int row = top + lane() / kPatchWidth, column = left + lane() % kPatchWidth;
    const int64_t bin = patch / per_plane % patches.bins, bundle = patch / per_plane / patches.bins;
    const int64_t image = bundle / patches.bundles;
    const int64_t channel = bundle % patches.bundles * kPatchChannels;
    const int64_t channels_left = layout.channels - channel;
    const Span* const rows = spans + bin / problem.pooled_width;
    const Span* const columns = spans + problem.pooled_height + bin % problem.pooled_width;

    double sums[kPatchChannels] = {};
    const int64_t last = lists.starts[image + 1];
    for (int64_t first = lists.starts[image]; first < last; first += kWarp) {
      bool is_near = false;
      if (first + lane() < last) {
        const int64_t roi = lists.rois[first + lane()], at = roi * spans_per_roi(problem);
        is_near = overlaps(reaches ? reaches[2 * roi] : rows[at].reach, top, kPatchHeight) &&
                  overlaps(reaches ? reaches[2 * roi + 1] : columns[at].reach, left, kPatchWidth);
      }
      for (unsigned waiting = ballot(is_near); waiting != 0; waiting &= waiting - 1) {
        const int64_t roi = lists.rois[first + __ffs(waiting) - 1];
        const int64_t at = roi * spans_per_roi(problem);
        const W* const grads = pooled + (roi * layout.channels + channel) * bins + bin;
        for_each_bin_at(row, column, rows + at, height, columns + at, width,
                        [&](int64_t y, int64_t x, W weight) {
                          OPWHEEL_CUDA_UNROLL
                          for (int n = 0; n < kPatchChannels; ++n) {
                            if (n >= channels_left) continue;
                            sums[n] += grads[n * bins + y * width + x] * weight;
                          }
                        });
      }
    }
    if (row >= problem.height || column >= problem.width) continue;
    W* const pixel = map + layout.plane(image, channel, bin) + row * layout.row_step + column;
    OPWHEEL_CUDA_UNROLL
    for (int n = 0; n < kPatchChannels; ++n) {
      if (n < channels_left) pixel[n * layout.channel_step] = static_cast<W>(sums[n]);
    }
  }
}

template <class Span, class W = typename Span::Weight>
void spread(const Pooling& problem, bool position_sensitive, const void* pooled, void* map) {
  if (problem.map_size() == 0) return;
  if (problem.roi_count == 0 || problem.bins() == 0) {
    return cuda::fill_zero(map, problem.map_size() * sizeof(W));
  }

  const auto spans = spans_of<Span>(problem);
  const MapLayout layout(problem, position_sensitive);
  const bool in_strips = !position_sensitive && suits_strips(problem);
  if (!call().deterministic && !in_strips) {
    const BinTasks tasks(problem, layout.channels);
    // Each slice of a bin gives a pixel one term at most.
    const int64_t terms =
        problem.roi_count * (position_sensitive ? 1 : problem.bins()) * tasks.slices;
    if (position_sensitive && terms > kMostFloatTerms && suits_tiles(problem, problem.roi_count)) {
      return sum_in_tiles(problem, SensitiveBins<Span>{spans.get(), static_cast<const W*>(pooled)},
                          static_cast<W*>(map));
    }
    return sum_into(static_cast<W*>(map), problem.map_size(), terms <= kMostFloatTerms,
                    [&](auto* sums) {
                      launch_threads(spread_bins<Span, SumAt<decltype(sums)>>, tasks.count, problem,
                                     layout, tasks, spans.get(), pooled, sums);
                    });
  }
  const SortedRois<W> sorted(problem);
  const int64_t reach_count = position_sensitive ? 0 : 2 * problem.roi_count;
  const Scratch<Window<int>> reaches(reach_count);
  launch_threads(find_reaches<Span>, reach_count, problem, spans.get(), reaches.get());
  if constexpr (std::is_same_v<Span, SampledSpan<W>>) {
    if (in_strips) {
      return collect_in_strips(problem, sorted.lists(), spans.get(), reaches.get(), pooled, map);
    }
  }
  const Patches patches(problem, layout);
  launch_warps(collect_bins<Span>, patches.count, problem, layout, patches, sorted.lists(),
               spans.get(), reaches.get(), pooled, map);
}

// Gives -1 for an argmax outside its plane too.
__device__ int32_t checked_winner(const Pooling& problem, int64_t at, int* failed) {
  const int32_t winner = problem.argmax[at];
  if (winner >= -1 && winner < problem.height * problem.width) return winner;
  *failed = 1;
  return -1;
}

template <class W, class Sum>
__global__ void spread_to_winners(Pooling problem, const W* __restrict__ pooled, Sum* map,
                                  int* failed) {
  for (const int64_t i : each_thread(problem.roi_count * problem.channels * problem.bins())) {
    // One channel after another, as in BinTasks.
    const int64_t line = i / problem.bins(), channel = line / problem.roi_count;
    const int64_t roi = line - channel * problem.roi_count;
    const int64_t at = i + (roi * problem.channels + channel - line) * problem.bins();
    const W grad = pooled[at];
    const int64_t plane = image_of<W>(problem, roi) * problem.channels + channel;
    const int32_t winner = checked_winner(problem, at, failed);
    if (winner >= 0) atomic_add(map + plane * problem.height * problem.width + winner, Sum{grad});
  }
}

// For sum_in_tiles.
template <class W>
struct Winners {
  __device__ void spread(const Pooling& problem, const Tile& tile) const {
    const int bins = static_cast<int>(problem.bins());
    for (int i = threadIdx.x; i < problem.roi_count * bins; i += kBlock) {
      const int64_t at = (i / bins * problem.channels + tile.channel) * bins + i % bins;
      const W grad = pooled[at];
      const bool is_own = image_of<W>(problem, i / bins) == tile.image;
      const int32_t winner = checked_winner(problem, at, failed);
      if (is_own) tile.add(winner, grad);
    }
  }

  const W* pooled;
  int* failed;
};

// A warp owns a plane, and takes a bin for each lane at a time. Of the lanes that have the same
// winner, the first adds for all.
template <class W, class Sum>
__global__ void spread_to_winners_in_order(Pooling problem, RoiLists lists,
                                           const W* __restrict__ pooled, Sum* map, int* failed) {
  __shared__ int32_t all_winners[kWarpsPerBlock][kWarp];
  __shared__ W all_grads[kWarpsPerBlock][kWarp];
  int32_t* const winners = all_winners[threadIdx.x / kWarp];
  W* const grads = all_grads[threadIdx.x / kWarp];
  const int64_t bins = problem.bins();
  for (const int64_t plane : each_warp(problem.images * problem.channels)) {
    const int64_t image = plane / problem.channels, channel = plane % problem.channels;
    const int64_t last = lists.starts[image + 1] * bins;
    for (int64_t first = lists.starts[image] * bins; first < last; first += kWarp) {
      int32_t winner = -1;
      if (const int64_t i = first + lane(); i < last) {
        const int64_t at = (lists.rois[i / bins] * problem.channels + channel) * bins + i % bins;
        winner = checked_winner(problem, at, failed);
        grads[lane()] = pooled[at];
      }
      winners[lane()] = winner;
      __syncwarp();
      unsigned peers = 0;
      OPWHEEL_CUDA_UNROLL
      for (int other = 0; other < kWarp; ++other)
        peers |= unsigned{winners[other] == winner} << other;
      if (winner >= 0 && rank_in(peers) == 0) {
        Sum* const pixel = map + plane * problem.height * problem.width + winner;
        Sum sum = *pixel;
        for (; peers != 0; peers &= peers - 1) sum += grads[__ffs(peers) - 1];
        *pixel = sum;
      }
      __syncwarp();
    }
  }
}

template <class W>
void spread_maxima(const Pooling& problem, const void* pooled, W* map, int* failed) {
  const bool are_short = problem.roi_count * problem.bins() <= kMostFloatTerms;
  if (!are_short && suits_tiles(problem, problem.roi_count * problem.bins())) {
    return sum_in_tiles(problem, Winners<W>{static_cast<const W*>(pooled), failed}, map);
  }
  sum_into(map, problem.map_size(), are_short, [&](auto* sums) {
    using Sum = SumAt<decltype(sums)>;
    if (!call().deterministic) {
      return launch_threads(spread_to_winners<W, Sum>, problem.pooled_size(), problem, pooled, sums,
                            failed);
    }
    const SortedRois<W> sorted(problem);
    launch_warps(spread_to_winners_in_order<W, Sum>, problem.images * problem.channels, problem,
                 sorted.lists(), pooled, sums, failed);
  });
}

}  // namespace

void roi_align_backward(const Pooling& problem, const void* pooled, void* map) {
  if (problem.binning == Binning::Rotated) return spread_rotated(problem, pooled, map);
  visit_wide_floating(problem.dtype, [&](auto element) {
    spread<SampledSpan<decltype(element)>>(problem, false, pooled, map);
  });
}
OPWHEEL_CUDA_TWIN(roi_align_backward);

void ps_pool_rois_backward(const Pooling& problem, const void* pooled, void* map) {
  visit_wide_floating(problem.dtype, [&](auto element) {
    using W = decltype(element);
    if (problem.binning == Binning::Bilinear) {
      return spread<SampledSpan<W>>(problem, true, pooled, map);
    }
    spread<WindowSpan<W>>(problem, true, pooled, map);
  });
}
OPWHEEL_CUDA_TWIN(ps_pool_rois_backward);

bool roi_pool_backward(const Pooling& problem, const void* pooled, void* map) {
  const int64_t pooled_size = problem.pooled_size();
  if (problem.map_size() == 0 || pooled_size == 0) {
    cuda::fill_zero(map, problem.map_size() * size_of(problem.dtype));
    return true;
  }
  const Check check;
  visit_wide_floating(problem.dtype, [&](auto element) {
    spread_maxima(problem, pooled, static_cast<decltype(element)*>(map), check.failed());
  });
  return check.passed();
}
OPWHEEL_CUDA_TWIN(roi_pool_backward);

}  // namespace opwheel::kernels::cuda
