#include <limits>

#include "kernels/vision/roi_tiles.h"

namespace opwheel::kernels {
namespace {

// Calls `body(bin, rows, columns)` for each bin of a roi.
template <class W, class Body>
inline void for_each_bin(TapLists lists, int64_t roi, const Body& body) {
  const auto* taps = static_cast<const Tap<W>*>(lists.taps);
  const int64_t* rows = lists.starts + roi * lists.lists_per_roi;
  const int64_t* columns = rows + lists.row_lists;
  const int64_t column_lists = lists.lists_per_roi - lists.row_lists;
  for (int64_t y = 0; y < lists.row_lists; ++y) {
    for (int64_t x = 0; x < column_lists; ++x) {
      body(y * column_lists + x, TapRange<W>{taps + rows[y], taps + rows[y + 1]},
           TapRange<W>{taps + columns[x], taps + columns[x + 1]});
    }
  }
}

// One bin of pool_means, summed in double.
template <int L, class T>
[[gnu::noinline]] void pool_long_mean(TapRange<Wide<T>> rows, TapRange<Wide<T>> columns,
                                      const T* map, int64_t pixel_stride, Wide<T>* bin) {
  constexpr int N = kVectorLanes<double, L>, U = L / N;
  Vec<double, N> sum[U] = {};
  for (const auto row : rows) {
    for (const auto column : columns) {
      const T* pixel = map + (row.pixels + column.pixels) * pixel_stride;
      const double weight = double{row.weight} * column.weight;
      OPWHEEL_UNROLL
      for (int u = 0; u < U; ++u) sum[u] += convert<double, N>(load<N>(pixel + u * N)) * weight;
    }
  }
  for (int u = 0; u < U; ++u) store<N>(bin + u * N, convert<Wide<T>, N>(sum[u]));
}

// Pools L channels, which lie together in each pixel of `map`, into a tile of bins.
template <int L, class T>
inline void pool_means(TapLists lists, int64_t roi, const T* map, int64_t pixel_stride,
                       Wide<T>* bins) {
  using W = Wide<T>;
  constexpr int N = kVectorLanes<T, L>, U = L / N;
  for_each_bin<W>(lists, roi, [=](int64_t bin, TapRange<W> rows, TapRange<W> columns) {
    if (rows.size() + columns.size() > kMostFloatTerms) {
      return pool_long_mean<L>(rows, columns, map, pixel_stride, bins + bin * L);
    }
    Vec<W, N> sum[U] = {};
    for (const Tap<W> row : rows) {
      const T* line = map + row.pixels * pixel_stride;
      Vec<W, N> line_sum[U] = {};
      for (const Tap<W> column : columns) {
        const T* pixel = line + column.pixels * pixel_stride;
        OPWHEEL_UNROLL
        for (int u = 0; u < U; ++u) line_sum[u] += load<N>(pixel + u * N) * column.weight;
      }
      OPWHEEL_UNROLL
      for (int u = 0; u < U; ++u) sum[u] += line_sum[u] * row.weight;
    }
    OPWHEEL_UNROLL
    for (int u = 0; u < U; ++u) store<N>(bins + bin * L + u * N, sum[u]);
  });
}

// The same with a maximum. The first of a tie wins, and NaN never does.
template <int L, class T>
inline void pool_maxima(TapLists lists, int64_t roi, const T* map, int64_t pixel_stride,
                        Wide<T> without_winner, Wide<T>* bins, int32_t* winners) {
  using W = Wide<T>;
  using Place = std::conditional_t<sizeof(W) == 4, int32_t, int64_t>;
  constexpr int N = kVectorLanes<T, L>, U = L / N;
  for_each_bin<W>(lists, roi, [=](int64_t bin, TapRange<W> rows, TapRange<W> columns) {
    Vec<W, N> best[U];
    Vec<Place, N> winner[U];
    OPWHEEL_UNROLL
    for (int u = 0; u < U; ++u) {
      best[u] = splat<N>(-std::numeric_limits<W>::infinity());
      winner[u] = splat<N>(Place{-1});
    }
    for (const Tap<W> row : rows) {
      for (const Tap<W> column : columns) {
        const int64_t place = row.pixels + column.pixels;
        OPWHEEL_UNROLL
        for (int u = 0; u < U; ++u) {
          const auto value = load<N>(map + place * pixel_stride + u * N);
          winner[u] = value > best[u] ? splat<N>(static_cast<Place>(place)) : winner[u];
          best[u] = max(value, best[u]);
        }
      }
    }
    const bool is_empty = rows.first == rows.last || columns.first == columns.last;
    OPWHEEL_UNROLL
    for (int u = 0; u < U; ++u) {
      const auto fallback = splat<N>(is_empty ? 0 : without_winner);
      store<N>(bins + bin * L + u * N, winner[u] < 0 ? fallback : best[u]);
      store<N>(winners + bin * L + u * N, convert<int32_t, N>(winner[u]));
    }
  });
}

// Pools `channels` channels of one roi, and writes them from `offset` in the pooled tensor on.
template <int L, class Source, class T>
inline void pool_roi(const Pooling& problem, TapLists lists, int64_t roi, const Source* map,
                     int64_t pixel_stride, int64_t channels, Wide<T>* bins, T* pooled,
                     int64_t offset) {
  const int64_t count = problem.pooled_height * problem.pooled_width;
  if (problem.argmax) {
    // As upstream, which gives float32's lowest value for float64 too.
    constexpr Wide<T> kLowest = -(sizeof(T) == 2 ? kLargestFinite<T> : kLargestFinite<float>);
    auto* winners = reinterpret_cast<int32_t*>(bins + count * L);
    pool_maxima<L>(lists, roi, map, pixel_stride, kLowest, bins, winners);
    tile_to_planes<L>(winners, channels, count, problem.argmax + offset);
  } else {
    pool_means<L>(lists, roi, map, pixel_stride, bins);
  }
  tile_to_planes<L>(bins, channels, count, pooled + offset);
}

template <int L, class W, class Sum>
void spread_bins(TapLists lists, int64_t roi, const W* bins, Sum* tile) {
  constexpr int N = kVectorLanes<Sum, L>, U = L / N;
  for_each_bin<W>(lists, roi, [=](int64_t bin, TapRange<W> rows, TapRange<W> columns) {
    for (const Tap<W> row : rows) {
      Vec<Sum, N> share[U];
      OPWHEEL_UNROLL
      for (int u = 0; u < U; ++u)
        share[u] = convert<Sum, N>(load<N>(bins + bin * L + u * N) * row.weight);
      for (const Tap<W> column : columns) {
        Sum* pixel = tile + (row.pixels + column.pixels) * L;
        OPWHEEL_UNROLL
        for (int u = 0; u < U; ++u) {
          store<N>(pixel + u * N, load<N>(pixel + u * N) + share[u] * Sum{column.weight});
        }
      }
    }
  });
}

// Where a task's channels lie in the two tensors.
struct Offsets {
  int64_t pixels, bins, channels;
  int64_t pixel_stride, channel_stride, in_map, first_channel;

  Offsets(const Pooling& problem, const RoiTask& task)
      : pixels(problem.height * problem.width),
        bins(problem.pooled_height * problem.pooled_width),
        channels(problem.channels),
        pixel_stride(problem.channels_last ? channels : 1),
        channel_stride(problem.channels_last ? 1 : pixels),
        in_map(task.image * channels * pixels + task.first_channel * channel_stride),
        first_channel(task.first_channel) {}

  int64_t in_pooled(int64_t roi) const { return (roi * channels + first_channel) * bins; }
};

template <class T>
void pool_tile(const Pooling& problem, TapLists lists, const RoiTask& task, const T* map,
               T* pooled) {
  constexpr int L = kTileChannels<T>;
  const Offsets at(problem, task);
  auto* tile = static_cast<Wide<T>*>(task.map_tile);
  auto* bins = static_cast<Wide<T>*>(task.bin_tile);
  if (problem.channels_last) {
    pixels_to_tile<L>(map + at.in_map, at.pixel_stride, task.channel_count, at.pixels, tile);
  } else {
    planes_to_tile<L>(map + at.in_map, task.channel_count, at.pixels, tile);
  }
  for (int64_t i = 0; i < task.roi_count; ++i) {
    pool_roi<L>(problem, lists, task.rois[i], tile, L, task.channel_count, bins, pooled,
                at.in_pooled(task.rois[i]));
  }
}

// Asks for a roi's pixels in one plane, whose rows lie too far apart for the CPU to foresee.
template <class T>
[[gnu::always_inline]] inline void prefetch_roi(const Pooling& problem, TapLists lists, int64_t roi,
                                                const T* plane) {
  if (problem.binning == Binning::Rotated) return;
  constexpr int64_t kLine = kCacheLineBytes / sizeof(T);
  const auto* taps = static_cast<const Tap<Wide<T>>*>(lists.taps);
  const int64_t* starts = lists.starts + roi * lists.lists_per_roi;
  const int64_t first_column = starts[lists.row_lists];
  const int64_t columns = starts[lists.lists_per_roi] - first_column;
  if (columns == 0) return;
  const int64_t left = taps[first_column].pixels, right = taps[first_column + columns - 1].pixels;
  // Sparse samples would not read most of the lines between them.
  if (right - left > columns * kLine) return;
  for (int64_t row = starts[0]; row < first_column; ++row) {
    const T* line = plane + taps[row].pixels;
    for (int64_t x = left; x < right; x += kLine) __builtin_prefetch(line + x);
    __builtin_prefetch(line + right);
  }
}

template <int L, class T>
void pool_channels(const Pooling& problem, TapLists lists, const RoiTask& task, const T* map,
                   T* pooled) {
  const Offsets at(problem, task);
  auto* bins = static_cast<Wide<T>*>(task.bin_tile);
  for (int64_t i = 0; i < task.roi_count; ++i) {
    for (int64_t next = 0; next < task.channel_count; next += L) {
      const int64_t channel = min(next, task.channel_count - L), roi = task.rois[i];
      if (!problem.channels_last && channel + 1 < task.channel_count) {
        prefetch_roi(problem, lists, roi, map + at.in_map + (channel + 1) * at.channel_stride);
      }
      pool_roi<L>(problem, lists, roi, map + at.in_map + channel * at.channel_stride,
                  at.pixel_stride, L, bins, pooled, at.in_pooled(roi) + channel * at.bins);
    }
  }
}

template <int L, class T>
void spread_tile(const Pooling& problem, TapLists lists, const RoiTask& task, const T* pooled,
                 T* map) {
  const Offsets at(problem, task);
  // A tile of one channel is laid out as its plane is.
  constexpr bool kInPlace = L == 1 && std::is_same_v<T, Wide<T>>;
  auto* tile = static_cast<Wide<T>*>(kInPlace ? map + at.in_map : task.map_tile);
  auto* bins = static_cast<Wide<T>*>(task.bin_tile);
  const auto add_up = [&](auto* sums) {
    __builtin_memset(sums, 0, at.pixels * L * sizeof *sums);
    for (int64_t i = 0; i < task.roi_count; ++i) {
      planes_to_tile<L>(pooled + at.in_pooled(task.rois[i]), task.channel_count, at.bins, bins);
      spread_bins<L>(lists, task.rois[i], bins, sums);
    }
  };
  if (task.wide_tile) {
    add_up(task.wide_tile);
    for (int64_t i = 0; i < at.pixels * L; ++i) tile[i] = static_cast<Wide<T>>(task.wide_tile[i]);
  } else {
    add_up(tile);
  }
  if (!kInPlace) tile_to_planes<L>(tile, task.channel_count, at.pixels, map + at.in_map);
}

}  // namespace

template <>
void pool_through_tile<kIsa>(const Pooling& problem, TapLists lists, const RoiTask& task,
                             const void* map, void* pooled) {
  visit_floating(problem.dtype, [&](auto element) {
    using T = decltype(element);
    pool_tile(problem, lists, task, static_cast<const T*>(map), static_cast<T*>(pooled));
  });
}

template <>
void pool_in_place<kIsa>(const Pooling& problem, TapLists lists, const RoiTask& task,
                         const void* map, void* pooled) {
  visit_floating(problem.dtype, [&](auto element) {
    using T = decltype(element);
    const bool vectors_fit = problem.channels_last && task.channel_count >= kTileChannels<T>;
    const auto pool = vectors_fit ? pool_channels<kTileChannels<T>, T> : pool_channels<1, T>;
    pool(problem, lists, task, static_cast<const T*>(map), static_cast<T*>(pooled));
  });
}

template <>
void spread_through_tile<kIsa>(const Pooling& problem, TapLists lists, const RoiTask& task,
                               const void* pooled, void* map) {
  visit_floating(problem.dtype, [&](auto element) {
    using T = decltype(element);
    const auto spread =
        task.channel_count == 1 ? spread_tile<1, T> : spread_tile<kTileChannels<T>, T>;
    spread(problem, lists, task, static_cast<const T*>(pooled), static_cast<T*>(map));
  });
}

}  // namespace opwheel::kernels
