// Prefix sums and a stable sort. They are our own, and not CUB's, since the CUB of CUDA 11 counts
// in 32 bits, and the emulator could not run it.
#pragma once

#include "kernels/cuda/launch.cuh"

namespace opwheel::kernels::cuda {

// sums[i], for i in [0, count], is the sum of the values before position i. It may be `values`.
void prefix_sums(const int64_t* values, int64_t count, int64_t* sums);

// How many bits tell the numbers in [0, limit) apart.
inline int bits_below(int64_t limit) {
  int bits = 0;
  while (bits < 63 && (int64_t{1} << bits) < limit) ++bits;
  return bits;
}

struct SortedPairs {
  uint64_t* keys;
  int64_t* values;
};

// Sorts by the low `bits` bits of the keys, and keeps the order of equal ones. Without `values`,
// each key's value is its position. The results may not overlap the input.
void stable_sort(const uint64_t* keys, const int64_t* values, int64_t count, int bits,
                 SortedPairs sorted);

}  // namespace opwheel::kernels::cuda
