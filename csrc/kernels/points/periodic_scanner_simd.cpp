#include "kernels/common/simd.h"
#include "kernels/points/periodic_scanner.h"

namespace opwheel::kernels {
namespace {

constexpr int kInWord = 64;
static_assert(kInWord <= kSpareNearby);

// Copies the values whose bits are set, and may write a vector past them.
void copy_chosen(uint64_t chosen, const int32_t* values, int32_t* to) {
#ifdef __AVX512F__
  OPWHEEL_UNROLL
  for (int i = 0; i < kInWord; i += 16) {
    const auto lanes = static_cast<__mmask16>(chosen >> i);
    _mm512_storeu_si512(to, _mm512_maskz_compress_epi32(lanes, _mm512_loadu_si512(values + i)));
    to += __builtin_popcount(lanes);
  }
#else
  for (; chosen; chosen &= chosen - 1) *to++ = values[__builtin_ctzll(chosen)];
#endif
}

}  // namespace

template <>
void append_run<kIsa>(const PeriodicSearch& search, Run run, const Triple& origin, Nearby& nearby) {
  constexpr int N = kLanes<double>;
  static_assert(N <= kSpareCoordinates);
  const int64_t count = run.end - run.begin, first = nearby.count, stride = search.image_count;
  const double* const from = search.coordinates + run.begin;
  const double scale = 1 / search.r, start[] = {origin.at[0], origin.at[1], origin.at[2]};
  const Nearby to = nearby;
  constexpr int32_t kCounting[] = {0, 1, 2, 3, 4, 5, 6, 7};
  auto places = load<N>(kCounting) + static_cast<int32_t>(run.begin);
  for (int64_t i = 0; i < count; i += N, places += N) {
    OPWHEEL_UNROLL
    for (int c = 0; c < 3; ++c) {
      const auto offsets = (load<N>(from + c * stride + i) - start[c]) * scale;
      store<N>(to.coordinates[c] + first + i, convert<float, N>(offsets));
    }
    store<N>(to.places + first + i, places);
  }
  nearby.count += count;
}

template <>
Candidates scan_nearby<kIsa>(const Nearby& nearby, const float* point, int32_t* found) {
  constexpr int N = kLanes<float>;
  const float *xs = nearby.coordinates[0], *ys = nearby.coordinates[1], *zs = nearby.coordinates[2];
  const int32_t* const places = nearby.places;
  const auto x = splat<N>(point[0]), y = splat<N>(point[1]), z = splat<N>(point[2]);
  auto least_square_gap = splat<N>(1.0f);
  int64_t count = 0;
  for (int64_t first = 0, end = nearby.count; first < end; first += kInWord) {
    uint64_t within = 0;
    OPWHEEL_UNROLL
    for (int i = 0; i < kInWord; i += N) {
      const auto dx = load<N>(xs + first + i) - x, dy = load<N>(ys + first + i) - y;
      const auto dz = load<N>(zs + first + i) - z, gap = dx * dx + dy * dy + dz * dz - 1.0f;
      within |= uint64_t{bits_of(gap <= kDoubt)} << i;
      least_square_gap = min(gap * gap, least_square_gap);
    }
    if (found) copy_chosen(within, places + first, found + count);
    count += __builtin_popcountll(within);
  }
  return {count, any(least_square_gap <= kDoubt * kDoubt)};
}

template <>
void sort_by_rank<kIsa>(const Image* images, const int32_t* places, int count, int32_t* sorted) {
  constexpr int N = kLanes<int32_t>, U = 4, kAtOnce = U * N;
  int32_t numbers[kMostToRank + kAtOnce];
  for (int i = 0; i < count; ++i) numbers[i] = images[places[i]].number;
  __builtin_memset(numbers + count, 0, kAtOnce * sizeof(int32_t));
  for (int first = 0; first < count; first += kAtOnce) {
    Vec<int32_t, N> own[U], rank[U] = {};
    OPWHEEL_UNROLL
    for (int u = 0; u < U; ++u) own[u] = load<N>(numbers + first + u * N);
    for (int other = 0; other < count; ++other) {
      // The sign of a difference, which spares AVX-512 the way through a mask.
      OPWHEEL_UNROLL
      for (int u = 0; u < U; ++u) rank[u] -= (numbers[other] - own[u]) >> 31;
    }
    int32_t ranks[kAtOnce];
    OPWHEEL_UNROLL
    for (int u = 0; u < U; ++u) store<N>(ranks + u * N, rank[u]);
    for (int i = 0; i < min(kAtOnce, count - first); ++i) sorted[ranks[i]] = places[first + i];
  }
}

}  // namespace opwheel::kernels
