// Position-sensitive pooling. Neighbouring channels share no pixel, so this has no vector loop.
#include <numeric>

#include "kernels/common/memory.h"
#include "kernels/common/parallel.h"
#include "kernels/common/simd.h"
#include "kernels/vision/roi_crowding.h"
#include "kernels/vision/upright_taps.h"

namespace opwheel::kernels {
namespace {

// One bin of one roi, in every pooled channel.
template <class W>
struct Bin {
  TapRange<W> rows, columns;
  int64_t first_plane;  // in the map, counted in elements
  int64_t first_pooled;
};

// Calls `body(bin)` for each. A thread has a bin's planes to itself, and keeps them in its cache.
template <class W, class Body>
void for_each_bin(const Pooling& problem, const RoiPlan<W>& plan, const Body& body) {
  const auto* taps = static_cast<const Tap<W>*>(plan.lists().taps);
  const int64_t bins = problem.bins(), pixels = problem.height * problem.width;
  const auto cost = static_cast<int64_t>((plan.reads() / bins + problem.roi_count) *
                                         problem.channels / bins / problem.images);
  parallel_for(problem.images * bins, cost, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const RoiTask task = plan.task_for_image(i / bins);
      const int64_t bin = i % bins, y = bin / problem.pooled_width;
      const int64_t x = problem.pooled_height + bin % problem.pooled_width;
      const int64_t first_plane =
          task.image * problem.channels * pixels + (problem.channels_last ? bin : bin * pixels);
      for (const int64_t* roi = task.rois; roi < task.rois + task.roi_count; ++roi) {
        const int64_t* starts =
            plan.lists().starts + *roi * (problem.pooled_height + problem.pooled_width);
        body(Bin<W>{{taps + starts[y], taps + starts[y + 1]},
                    {taps + starts[x], taps + starts[x + 1]},
                    first_plane,
                    *roi * problem.channels + bin});
      }
    }
  });
}

template <class T>
void pool(const Pooling& problem, const T* map, T* pooled) {
  using W = Wide<T>;
  const int64_t bins = problem.bins(), channels = problem.channels / bins;
  const int64_t pixel_step = problem.channels_last ? problem.channels : 1;
  const int64_t channel_step = bins * (problem.channels_last ? 1 : problem.height * problem.width);
  const auto pool_in = [=](auto zero, const Bin<W>& bin) {
    // Several channels at a time share the cost of the short loops.
    for_each_vector<8>(channels, [&](auto together, int64_t channel) {
      constexpr int N = together();
      decltype(zero) sums[N] = {};
      for (const Tap<W> row : bin.rows) {
        for (const Tap<W> column : bin.columns) {
          const T* pixel = map + bin.first_plane + channel * channel_step +
                           (row.pixels + column.pixels) * pixel_step;
          const W weight = row.weight * column.weight;
          OPWHEEL_UNROLL
          for (int i = 0; i < N; ++i) sums[i] += weight * load<1>(pixel + i * channel_step);
        }
      }
      for (int i = 0; i < N; ++i)
        store<1>(pooled + bin.first_pooled + (channel + i) * bins, static_cast<W>(sums[i]));
    });
  };
  for_each_bin(problem, upright_plan<W>(problem), [=](const Bin<W>& bin) {
    if (bin.rows.size() * bin.columns.size() > kMostFloatTerms) return pool_in(double{}, bin);
    pool_in(W{}, bin);
  });
}

template <class W, class Sum>
void add_up(const Pooling& problem, const RoiPlan<W>& plan, const W* pooled, Sum* map) {
  fill_zero(map, problem.map_size() * sizeof(Sum));
  const int64_t bins = problem.bins(), channels = problem.channels / bins;
  const int64_t channel_step = bins * problem.height * problem.width;
  for_each_bin(problem, plan, [=](const Bin<W>& bin) {
    for_each_vector<8>(channels, [&](auto together, int64_t channel) {
      constexpr int N = together();
      W shares[N];
      for (int i = 0; i < N; ++i) shares[i] = pooled[bin.first_pooled + (channel + i) * bins];
      for (const Tap<W> row : bin.rows) {
        for (const Tap<W> column : bin.columns) {
          Sum* pixel = map + bin.first_plane + channel * channel_step + row.pixels + column.pixels;
          const W weight = row.weight * column.weight;
          OPWHEEL_UNROLL
          for (int i = 0; i < N; ++i) pixel[i * channel_step] += weight * shares[i];
        }
      }
    });
  });
}

template <class W>
void spread(const Pooling& problem, const W* pooled, W* map) {
  const RoiPlan<W> plan = upright_plan<W>(problem);
  // A plane takes one term from each roi at most.
  if (problem.roi_count <= kMostFloatTerms || !has_crowded_pixel(problem, plan)) {
    return add_up(problem, plan, pooled, map);
  }
  const auto sums = scratch<double>(problem.map_size());
  add_up(problem, plan, pooled, sums.get());
  parallel_for(problem.map_size(), 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) map[i] = static_cast<W>(sums[i]);
  });
}

}  // namespace

void ps_pool_rois(const Pooling& problem, const void* map, void* pooled) {
  const int64_t pooled_size = problem.roi_count * problem.channels;
  if (pooled_size == 0 || problem.height * problem.width == 0) {
    return fill_zero(pooled, pooled_size * size_of(problem.dtype));
  }
  visit_floating(problem.dtype, [&](auto element) {
    using T = decltype(element);
    pool(problem, static_cast<const T*>(map), static_cast<T*>(pooled));
  });
}

void ps_pool_rois_backward(const Pooling& problem, const void* pooled, void* map) {
  if (problem.map_size() == 0) return;
  visit_wide_floating(problem.dtype, [&](auto element) {
    using W = decltype(element);
    spread(problem, static_cast<const W*>(pooled), static_cast<W*>(map));
  });
}

void number_channels(int64_t roi_count, int64_t channels, int32_t* numbers) {
  parallel_for(roi_count, channels, [&](int64_t begin, int64_t end) {
    for (int64_t roi = begin; roi < end; ++roi)
      std::iota(numbers + roi * channels, numbers + (roi + 1) * channels, 0);
  });
}

}  // namespace opwheel::kernels
