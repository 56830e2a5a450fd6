#include "kernels/common/dot.h"
#include "kernels/vision/bilinear.h"
#include "kernels/vision/deform_attention.h"

namespace opwheel::kernels {
namespace {

// So many samples are placed at a time. With their four corners, they make a block of a sum.
constexpr int64_t kRun = kTermsPerBlock / 4;
// A head's queries lie too far apart for the CPU to foresee.
constexpr int64_t kQueriesAhead = 4;

// Where N samples lie along one axis.
template <class W, int N>
struct Axis {
  // It rounds as torch's grid_sample does, with a fused product. An untrained model's samples lie
  // on pixels but for rounding, and the side that they fall on decides their gradient.
  Axis(Vec<W, N> location, Vec<int32_t, N> size) {
    const auto position = (location * 2 - 1 + 1) * (convert<W, N>(size) / 2) - W{0.5};
    const auto near = min(max(position, splat<N>(W{-2})), splat<N>(W{kMostAttendedPixels}));
    const auto whole = convert<W, N>(convert<int32_t, N>(near));
    const auto floor = whole > near ? whole - 1 : whole;
    low = convert<int32_t, N>(floor);
    // A position that is not finite makes the result NaN.
    fraction = near - floor + (position - position);
  }

  Vec<int32_t, N> low;
  Vec<W, N> fraction;
};

// Some samples of one head of a query.
template <class W>
struct Run {
  // `first` counts within the query, whose own first sample is `start`.
  [[gnu::always_inline]] Run(const DeformAttention& problem, const HeadTask& task, int64_t start,
                             int64_t first)
      : count(min(problem.levels.count * problem.points - first, kRun)),
        outside(static_cast<int32_t>(problem.pixels)),
        rows(static_cast<const W*>(task.rows)),
        zeros(static_cast<const W*>(task.zeros)),
        row_step(task.row_step),
        weights(static_cast<const W*>(problem.weights) + start + first) {
    const W* locations = static_cast<const W*>(problem.locations) + 2 * (start + first);
    for_each_vector<kLanes<W>>(count, [&](auto lanes, int64_t i) {
      constexpr int N = lanes();
      const auto height = load<N>(task.levels.heights + first + i);
      const auto width = load<N>(task.levels.widths + first + i);
      const Axis<W, N> x(every_other<0, N>(locations + 2 * i), width);
      const Axis<W, N> y(every_other<1, N>(locations + 2 * i), height);
      const Bilinear<Vec<W, N>> between{x.fraction, y.fraction};
      store<N>(across + i, x.fraction);
      store<N>(down + i, y.fraction);
      OPWHEEL_UNROLL
      for (int corner = 0; corner < 4; ++corner) {
        const auto row = y.low + corner / 2, column = x.low + corner % 2;
        const auto pixel = load<N>(task.levels.starts + first + i) + row * width + column;
        // Its sign tells whether any of the four is negative.
        const auto margins = row | column | (height - 1 - row) | (width - 1 - column);
        store<N>(pixels[corner] + i, margins < 0 ? splat<N>(outside) : pixel);
        store<N>(shares[corner] + i, between.share(corner) * load<N>(weights + i));
      }
    });
  }

  const W* row(int corner, int64_t i) const {
    const int32_t pixel = pixels[corner][i];
    return pixel == outside ? zeros : rows + pixel * row_step;
  }

  int64_t count;
  int32_t outside;
  const W *rows, *zeros;
  int64_t row_step;
  const W* weights;
  alignas(kCacheLineBytes) int32_t pixels[4][kRun];
  W shares[4][kRun], across[kRun], down[kRun];
};

// Sums U vectors of N channels, from `channel` on.
template <int N, int U, class W>
[[gnu::always_inline]] inline void sum_channels(const Run<W>& run, int64_t channel, W* out) {
  Vec<W, N> sums[U] = {};
  for (int64_t i = 0; i < run.count; ++i) {
    const W* rows[] = {run.row(0, i), run.row(1, i), run.row(2, i), run.row(3, i)};
    OPWHEEL_UNROLL
    for (int u = 0; u < U; ++u) {
      const auto term = [&](int corner) {
        return load<N>(rows[corner] + channel + u * N) * run.shares[corner][i];
      };
      sums[u] += term(0) + term(1) + term(2) + term(3);
    }
  }
  OPWHEEL_UNROLL
  for (int u = 0; u < U; ++u) store<N>(out + channel + u * N, sums[u]);
}

template <class W>
[[gnu::always_inline]] inline void sum_run(const Run<W>& run, int64_t channels, W* out) {
  constexpr int N = kLanes<W>;
  int64_t channel = 0;
  for (; channel + 4 * N <= channels; channel += 4 * N) sum_channels<N, 4>(run, channel, out);
  for (; channel + 2 * N <= channels; channel += 2 * N) sum_channels<N, 2>(run, channel, out);
  for_each_vector<N>(
      channels, [&](auto lanes, int64_t first) { sum_channels<lanes(), 1>(run, first, out); },
      channel);
}

// Calls `body(item)` for each query. Items count through [images, queries, heads].
template <class W, class Body>
[[gnu::always_inline]] inline void for_each_query(const DeformAttention& problem,
                                                  const HeadTask& task, const Body& body) {
  constexpr int64_t kLine = kCacheLineBytes / sizeof(W);
  const int64_t samples = problem.levels.count * problem.points;
  const auto item_of = [&](int64_t query) {
    return (task.image * problem.queries + query) * problem.heads + task.head;
  };
  for (int64_t query = task.first_query; query < task.last_query; ++query) {
    const int64_t later = item_of(min(query + kQueriesAhead, task.last_query - 1)) * samples;
    for (int64_t i = 0; i < min(samples, kRun); i += kLine / 2) {
      __builtin_prefetch(static_cast<const W*>(problem.locations) + 2 * (later + i));
      __builtin_prefetch(static_cast<const W*>(problem.weights) + later + i);
    }
    body(item_of(query));
  }
}

template <class W>
void attend_as(const DeformAttention& problem, const HeadTask& task, double* totals, W* out) {
  const int64_t samples = problem.levels.count * problem.points, channels = problem.channels;
  for_each_query<W>(problem, task, [&](int64_t item) {
    W* row = out + item * channels;
    for (int64_t first = 0; first < samples; first += kRun) {
      sum_run(Run<W>(problem, task, item * samples, first), channels, row);
      if (samples <= kRun) return;
      for (int64_t i = 0; i < channels; ++i) totals[i] = (first ? totals[i] : 0) + row[i];
    }
    for (int64_t i = 0; i < channels; ++i) row[i] = static_cast<W>(totals[i]);
  });
}

// A head's part of the gradient of `value`.
template <class W>
class PixelSums {
 public:
  PixelSums(HeadSums workspace, int64_t channels)
      : sums_(static_cast<W*>(workspace.sums)),
        counts_(workspace.counts),
        totals_(workspace.totals),
        channels_(channels) {}

  [[gnu::always_inline]] void add(int64_t pixel, const W* grad, W share) const {
    W* sum = sums_ + pixel * channels_;
    for_each_vector<kLanes<W>>(channels_, [=](auto lanes, int64_t i) {
      store<lanes()>(sum + i, load<lanes()>(sum + i) + load<lanes()>(grad + i) * share);
    });
    if (sizeof(W) < sizeof(double) && (++counts_[pixel] & (kTermsPerBlock - 1)) == 0) carry(pixel);
  }

  void write(int64_t pixel, W* to) const {
    const W* sum = sums_ + pixel * channels_;
    if (counts_[pixel] < kTermsPerBlock) return copy_row(sum, channels_, to);
    const double* total = totals_ + pixel * channels_;
    for (int64_t i = 0; i < channels_; ++i) to[i] = static_cast<W>(total[i] + sum[i]);
  }

 private:
  [[gnu::noinline]] void carry(int64_t pixel) const {
    W* sum = sums_ + pixel * channels_;
    double* total = totals_ + pixel * channels_;
    if (counts_[pixel] == kTermsPerBlock) __builtin_memset(total, 0, channels_ * sizeof(double));
    for (int64_t i = 0; i < channels_; ++i) total[i] += sum[i], sum[i] = 0;
  }

  W* sums_;
  int64_t* counts_;
  double* totals_;
  int64_t channels_;
};

template <class W>
void attend_backward_as(const DeformAttention& problem, const HeadTask& task, const W* out_grad,
                        HeadSums workspace, AttentionGrads grads) {
  const int64_t samples = problem.levels.count * problem.points, channels = problem.channels;
  const PixelSums<W> sums(workspace, channels);
  for_each_query<W>(problem, task, [&](int64_t item) {
    const W* grad = out_grad + item * channels;
    for (int64_t first = 0; first < samples; first += kRun) {
      const Run<W> run(problem, task, item * samples, first);
      W dots[4][kRun];
      for (int64_t i = 0; i < run.count; ++i) {
        OPWHEEL_UNROLL
        for (int corner = 0; corner < 4; ++corner) {
          const W* row = run.row(corner, i);
          dots[corner][i] = sum_along<W, kLanes<W>>(channels, [=](auto lanes, int64_t k) {
            return load<lanes()>(row + k) * load<lanes()>(grad + k);
          });
          sums.add(run.pixels[corner][i], grad, run.shares[corner][i]);
        }
      }
      W* __restrict of_weights = static_cast<W*>(grads.weights) + item * samples + first;
      W* __restrict of_locations = static_cast<W*>(grads.locations) + 2 * (item * samples + first);
      for (int64_t i = 0; i < run.count; ++i) {
        const W at[] = {dots[0][i], dots[1][i], dots[2][i], dots[3][i]};
        const Bilinear<W> between{run.across[i], run.down[i]};
        const W width = task.levels.widths[first + i], height = task.levels.heights[first + i];
        of_weights[i] = between.value(at);
        of_locations[2 * i] = between.slope_across(at) * run.weights[i] * width;
        of_locations[2 * i + 1] = between.slope_down(at) * run.weights[i] * height;
      }
    }
  });
  for (int64_t pixel = 0; pixel < problem.pixels; ++pixel) {
    const int64_t row = (task.image * problem.pixels + pixel) * problem.heads + task.head;
    sums.write(pixel, static_cast<W*>(grads.value) + row * channels);
  }
}

}  // namespace

template <>
void attend<kIsa>(const DeformAttention& problem, const HeadTask& task, double* totals, void* out) {
  visit_wide_floating(problem.dtype, [&](auto element) {
    attend_as(problem, task, totals, static_cast<decltype(element)*>(out));
  });
}

template <>
void attend_backward<kIsa>(const DeformAttention& problem, const HeadTask& task,
                           const void* out_grad, HeadSums workspace, AttentionGrads grads) {
  visit_wide_floating(problem.dtype, [&](auto element) {
    attend_backward_as(problem, task, static_cast<const decltype(element)*>(out_grad), workspace,
                       grads);
  });
}

}  // namespace opwheel::kernels
