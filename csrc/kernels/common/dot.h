// Sums along a row, for *_simd.cpp files. `term(lanes, k)` gives the terms from k on as a vector.
#pragma once

#include "kernels/common/careful_sum.h"
#include "kernels/common/simd.h"

namespace opwheel::kernels {
namespace {

// Adds the terms of [k, end) to `sum`, and folds it in half for each narrower remainder.
template <class W, int N, class Terms>
inline W sum_of_block(const Terms& term, int64_t k, int64_t end, Vec<W, N> sum) {
  for (; k + N <= end; k += N) sum += term(Lanes<N>{}, k);
  if constexpr (N == 1) {
    return sum;
  } else {
    if (k == end) return sum_of<W, N>(sum);
    struct Halves {
      Vec<W, N / 2> low, high;
    };
    const auto halves = bit_cast<Halves>(sum);
    return sum_of_block<W, N / 2>(term, k, end, halves.low + halves.high);
  }
}

// In blocks, of which each lane takes its share: Note [Sums of groups].
template <class W, int N, class Terms>
inline W sum_along(int64_t count, const Terms& term) {
  constexpr int64_t kBlock = N * kTermsPerBlock;
  if (count <= kBlock) return sum_of_block<W, N>(term, 0, count, Vec<W, N>{});
  double total = 0;
  for (int64_t k = 0; k < count; k += kBlock) {
    total += sum_of_block<W, N>(term, k, min(k + kBlock, count), Vec<W, N>{});
  }
  return static_cast<W>(total);
}

}  // namespace
}  // namespace opwheel::kernels
