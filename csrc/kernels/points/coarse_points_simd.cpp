#include "kernels/common/simd.h"
#include "kernels/points/coarse_points.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace opwheel::kernels {
namespace {

constexpr int N = kLanes<int32_t>;
using Words = Vec<int32_t, N>;

// In each lane, the dot product of two pairs of 16-bit numbers.
template <class V>
inline V dot_pairs(V a, V b) {
#ifdef __AVX512F__
  return bit_cast<V>(_mm512_madd_epi16(bit_cast<__m512i>(a), bit_cast<__m512i>(b)));
#endif
#ifdef __AVX2__
  if constexpr (sizeof(V) == 32)
    return bit_cast<V>(_mm256_madd_epi16(bit_cast<__m256i>(a), bit_cast<__m256i>(b)));
#endif
#ifdef __SSE2__
  if constexpr (sizeof(V) == 16)
    return bit_cast<V>(_mm_madd_epi16(bit_cast<__m128i>(a), bit_cast<__m128i>(b)));
#endif
  return (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16);
}

inline const int32_t* values_of(const CoarseView& points, int64_t place) {
  return points.values + place / kBlockSize * points.pairs * kBlockSize + place % kBlockSize;
}

}  // namespace

template <>
void bound_distances<kIsa>(const CoarseView& sources, int64_t first, int64_t count,
                           const CoarseView& queries, int64_t query_count, int32_t* bounds) {
  constexpr int Q = kIsa == Isa::avx512 ? 8 : 4, U = 2;
  const int64_t length = sources.pairs * kBlockSize;
  for (int64_t source = 0; source < count; source += U * N) {
    const int32_t* const columns[U] = {values_of(sources, first + source),
                                       values_of(sources, first + source + N)};
    const float* const steps = sources.steps + first + source;
    const float* const squares = sources.squares + first + source;
    for (int64_t query = 0; query < query_count; query += Q) {
      const int32_t* const rows = values_of(queries, query);
      Words dots[Q][U] = {};
      for (int64_t at = 0; at < length; at += kBlockSize) {
        const Words some[U] = {load<N>(columns[0] + at), load<N>(columns[1] + at)};
        OPWHEEL_UNROLL
        for (int q = 0; q < Q; ++q) {
          OPWHEEL_UNROLL
          for (int u = 0; u < U; ++u) dots[q][u] += dot_pairs(some[u], splat<N>(rows[at + q]));
        }
      }
      OPWHEEL_UNROLL
      for (int q = 0; q < Q; ++q) {
        const float step = 2 * queries.steps[query + q], square = queries.squares[query + q];
        OPWHEEL_UNROLL
        for (int u = 0; u < U; ++u) {
          const auto product = convert<float, N>(dots[q][u]) * (load<N>(steps + u * N) * step);
          const auto bound = load<N>(squares + u * N) + square - product;
          store<N>(bounds + (query + q) * count + source + u * N,
                   max(bit_cast<Words>(bound), Words{}));
        }
      }
    }
  }
}

}  // namespace opwheel::kernels
