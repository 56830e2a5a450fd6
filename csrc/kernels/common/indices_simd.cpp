#include "kernels/common/indices.h"
#include "kernels/common/simd.h"

namespace opwheel::kernels {
namespace {

// Most instruction sets have no 64-bit min and max, so several chains run side by side.
IndexSummary extremes_of(const int64_t* index, int64_t begin, int64_t end) {
  constexpr int N = kLanes<int64_t>, U = 4;
  Vec<int64_t, N> lowest[U], highest[U];
  for (int u = 0; u < U; ++u) lowest[u] = highest[u] = splat<N>(index[begin]);
  for (; begin + U * N <= end; begin += U * N) {
    OPWHEEL_UNROLL
    for (int u = 0; u < U; ++u) {
      lowest[u] = min(lowest[u], load<N>(index + begin + u * N));
      highest[u] = max(highest[u], load<N>(index + begin + u * N));
    }
  }
  IndexSummary whole{INT64_MAX, INT64_MIN, false};
  for (int i = 0; i < U * N; ++i) {
    whole.lowest = min<int64_t>(whole.lowest, lowest[i / N][i % N]);
    whole.highest = max<int64_t>(whole.highest, highest[i / N][i % N]);
  }
  for (; begin < end; ++begin) {
    whole = {min(whole.lowest, index[begin]), max(whole.highest, index[begin]), false};
  }
  return whole;
}

}  // namespace

// As long as the values rise, their extremes are the first and the last.
template <>
IndexSummary summarize_range<kIsa>(const int64_t* index, int64_t begin, int64_t end) {
  constexpr int64_t kRun = 512;
  for (int64_t first = max<int64_t>(begin, 1); first < end; first += kRun) {
    int64_t falls = 0;
    for (int64_t i = first; i < min(first + kRun, end); ++i) falls |= -(index[i] < index[i - 1]);
    if (!falls) continue;
    const IndexSummary rest = extremes_of(index, max(first - 1, begin), end);
    return {min(rest.lowest, index[begin]), rest.highest, false};
  }
  return {index[begin], index[end - 1], true};
}

}  // namespace opwheel::kernels
