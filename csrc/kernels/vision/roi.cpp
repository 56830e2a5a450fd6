#include "kernels/vision/roi.h"

#include <algorithm>
#include <atomic>
#include <vector>

#include "kernels/common/memory.h"
#include "kernels/common/parallel.h"
#include "kernels/vision/roi_crowding.h"
#include "kernels/vision/rotated_taps.h"
#include "kernels/vision/upright_taps.h"

namespace opwheel::kernels {
namespace {

// With fewer channels, most of a tile would be padding.
constexpr int64_t kFewestTiledChannels = 4;

bool is_empty(const Pooling& problem) {
  return problem.map_size() == 0 || problem.pooled_size() == 0;
}

template <class W>
Scratch<W> bin_tiles(const Pooling& problem, int64_t block) {
  return scratch<W>(problem.argmax ? 2 : 1, problem.bins(), block);
}

// Calls `body(task)` for each block of channels of each image. A block is one thread's alone, so
// the backward pass needs no atomics and adds in a fixed order.
template <class W, class Body>
void for_each_tile(const Pooling& problem, RoiPlan<W>& plan, int64_t block, bool with_wide_tile,
                   const Body& body) {
  plan.sort_rois_by_position();
  const int64_t pixels = problem.height * problem.width;
  const int64_t blocks = (problem.channels + block - 1) / block;
  const auto cost = static_cast<int64_t>(pixels + plan.reads() / problem.images) * block;
  parallel_for(problem.images * blocks, cost, [&](int64_t begin, int64_t end) {
    const auto map_tile = scratch<W>(pixels, block);
    const auto wide_tile = with_wide_tile ? scratch<double>(pixels, block) : nullptr;
    const auto bin_tile = bin_tiles<W>(problem, block);
    for (int64_t i = begin; i < end; ++i) {
      RoiTask task = plan.task_for_image(i / blocks);
      task.first_channel = i % blocks * block;
      task.channel_count = std::min(block, problem.channels - task.first_channel);
      task.map_tile = map_tile.get();
      task.wide_tile = wide_tile.get();
      task.bin_tile = bin_tile.get();
      body(task);
    }
  });
}

// Calls `body(part, plan, offset)` for runs of the rois. Upright ones make one run. The offset is
// that of the part's bins in the pooled tensor, in bytes.
template <class W, class Body>
void for_each_plan(const Pooling& problem, const Body& body) {
  for (int64_t first = 0; first < problem.roi_count;) {
    Pooling part = problem;
    part.rois = static_cast<const W*>(problem.rois) + first * roi_fields(problem.binning);
    part.roi_count -= first;
    TapStore<W> taps =
        problem.binning == Binning::Rotated ? rotated_taps<W>(part) : UprightTaps<W>(part).take();
    part.roi_count = taps.roi_count;
    RoiPlan<W> plan(part, std::move(taps));
    body(part, plan, first * problem.channels * problem.bins() * size_of(problem.dtype));
    first += part.roi_count;
  }
}

template <class W>
void pool(const Pooling& problem, RoiPlan<W>& plan, const void* map, void* pooled) {
  constexpr int64_t kBlock = kTilePixelBytes / sizeof(W);
  // A tile pays once the bins read about as many pixels as it takes to fill it.
  const double filled =
      static_cast<double>(plan.images_with_rois()) * problem.height * problem.width;
  const double break_even = problem.channels_last ? 4 * filled : filled / 2;
  if (problem.channels >= kFewestTiledChannels && plan.reads() > break_even) {
    const auto pool_tile = OPWHEEL_FOR_CPU(pool_through_tile);
    return for_each_tile(problem, plan, kBlock, false, [&](const RoiTask& task) {
      if (task.roi_count > 0) pool_tile(problem, plan.lists(), task, map, pooled);
    });
  }

  const auto pool_roi = OPWHEEL_FOR_CPU(pool_in_place);
  const auto roi_cost = static_cast<int64_t>(plan.reads() / problem.roi_count) + problem.bins();
  parallel_for(problem.roi_count, roi_cost * problem.channels, [&](int64_t begin, int64_t end) {
    const auto bin_tile = bin_tiles<W>(problem, kBlock);
    for (int64_t i = begin; i < end; ++i) {
      RoiTask task = plan.task_for_roi(i);
      task.bin_tile = bin_tile.get();
      pool_roi(problem, plan.lists(), task, map, pooled);
    }
  });
}

template <class W>
void spread(const Pooling& problem, const void* pooled, void* map) {
  const auto spread_tile = OPWHEEL_FOR_CPU(spread_through_tile);
  const int64_t block = problem.channels < kFewestTiledChannels ? 1 : kTilePixelBytes / sizeof(W);
  std::vector<double> totals;
  for_each_plan<W>(problem, [&](const Pooling& part, RoiPlan<W>& plan, int64_t offset) {
    for_each_tile(part, plan, block, has_crowded_pixel(part, plan), [&](const RoiTask& task) {
      spread_tile(part, plan.lists(), task, static_cast<const char*>(pooled) + offset, map);
    });
    if (part.roi_count == problem.roi_count) return;
    totals.resize(problem.map_size());
    parallel_for(totals.size(), 1, [&](int64_t begin, int64_t end) {
      W* const sums = static_cast<W*>(map);
      for (int64_t i = begin; i < end; ++i) sums[i] = static_cast<W>(totals[i] += sums[i]);
    });
  });
}

// Calls `body(pixel, grad)` for each bin that has a winner in the plane. Gives false if one lies
// outside it.
template <class W, class Body>
bool for_each_winner(const Pooling& problem, const RoiTask& task, int64_t channel, const W* pooled,
                     const Body& body) {
  const int64_t pixels = problem.height * problem.width, bins = problem.bins();
  const auto start_of = [&](int64_t roi) {
    return (task.rois[roi] * problem.channels + channel) * bins;
  };
  bool all_inside = true;
  for (int64_t roi = 0; roi < task.roi_count; ++roi) {
    // Each roi's bins lie a page or more from the last one's.
    const int64_t start = start_of(roi), ahead = start_of(std::min(roi + 2, task.roi_count - 1));
    for (int64_t bin = 0; bin < bins; bin += 16) {
      __builtin_prefetch(problem.argmax + ahead + bin);
      __builtin_prefetch(pooled + ahead + bin);
    }
    for (int64_t bin = start; bin < start + bins; ++bin) {
      const int64_t winner = problem.argmax[bin];
      if (winner >= 0 && winner < pixels) {
        body(winner, pooled[bin]);
      } else if (winner != -1) {
        all_inside = false;
      }
    }
  }
  return all_inside;
}

// A plane is summed in W, and again in double if that turns out to have been too long a sum.
template <class W>
bool spread_to_winners(const Pooling& problem, const W* pooled, W* map) {
  // Pixels that lie this far apart share a count of terms, which can only overstate it.
  constexpr int64_t kCounted = 8192;
  const RoisByImage rois(problem);
  const int64_t pixels = problem.height * problem.width;
  const int64_t cost = pixels + problem.roi_count * problem.bins() / problem.images;
  std::atomic<bool> all_inside{true};
  parallel_for(problem.images * problem.channels, cost, [&](int64_t begin, int64_t end) {
    std::vector<double> sums;
    for (int64_t i = begin; i < end; ++i) {
      W* plane = map + i * pixels;
      std::fill_n(plane, pixels, 0);
      const RoiTask task = rois.task_for_image(i / problem.channels);
      const int64_t channel = i % problem.channels;
      uint16_t counts[kCounted];
      std::fill_n(counts, std::min(pixels, kCounted), 0);
      int seen = 0;
      const auto add = [&](int64_t pixel, W grad) {
        plane[pixel] += grad;
        seen |= ++counts[pixel & (kCounted - 1)];
      };
      if (!for_each_winner(problem, task, channel, pooled, add)) all_inside = false;
      if (sizeof(W) == sizeof(double) || seen <= kMostFloatTerms) continue;
      sums.assign(pixels, 0);
      for_each_winner(problem, task, channel, pooled,
                      [&](int64_t pixel, W grad) { sums[pixel] += grad; });
      for (int64_t pixel = 0; pixel < pixels; ++pixel) plane[pixel] = static_cast<W>(sums[pixel]);
    }
  });
  return all_inside;
}

}  // namespace

bool rois_are_valid(DType dtype, Binning binning, const void* rois, int64_t count, int64_t images) {
  bool all_fit = true;
  visit_wide_floating(dtype, [&](auto element) {
    const auto* values = static_cast<const decltype(element)*>(rois);
    for (int64_t i = 0; i < count; ++i) {
      all_fit &= is_valid_roi(binning, values + roi_fields(binning) * i, images);
    }
  });
  return all_fit;
}

void pool_rois(const Pooling& problem, const void* map, void* pooled) {
  if (is_empty(problem) && problem.argmax) std::fill_n(problem.argmax, problem.pooled_size(), -1);
  if (is_empty(problem)) return fill_zero(pooled, problem.pooled_size() * size_of(problem.dtype));
  visit_wide_floating(wide(problem.dtype), [&](auto element) {
    for_each_plan<decltype(element)>(problem, [&](const Pooling& part, auto& plan, int64_t offset) {
      pool(part, plan, map, static_cast<char*>(pooled) + offset);
    });
  });
}

void roi_align_backward(const Pooling& problem, const void* pooled, void* map) {
  if (is_empty(problem)) return fill_zero(map, problem.map_size() * size_of(problem.dtype));
  visit_wide_floating(wide(problem.dtype),
                      [&](auto element) { spread<decltype(element)>(problem, pooled, map); });
}

bool roi_pool_backward(const Pooling& problem, const void* pooled, void* map) {
  bool all_inside = true;
  if (problem.map_size() == 0) return all_inside;
  visit_wide_floating(problem.dtype, [&](auto element) {
    using W = decltype(element);
    all_inside = spread_to_winners(problem, static_cast<const W*>(pooled), static_cast<W*>(map));
  });
  return all_inside;
}

}  // namespace opwheel::kernels
