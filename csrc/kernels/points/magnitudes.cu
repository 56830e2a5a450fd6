#include <cstring>

#include "kernels/cuda/memory.cuh"
#include "kernels/cuda/warp.cuh"
#include "kernels/points/magnitudes.h"

namespace opwheel::kernels::cuda {
namespace {

// Without the sign, a double's bits order as magnitudes do, and NaN comes last.
using Bits = unsigned long long;

// Both start at 0, and only rise.
struct Highest {
  Bits magnitude, negated;
};

struct Higher {
  __device__ Highest operator()(Highest a, Highest b) const {
    return {a.magnitude > b.magnitude ? a.magnitude : b.magnitude,
            a.negated > b.negated ? a.negated : b.negated};
  }
};

template <class T>
__global__ void find_highest(const T* values, int64_t count, Highest* highest) {
  Highest own{0, 0};
  for (const int64_t i : each_thread(count)) {
    const Bits bits = __double_as_longlong(static_cast<double>(values[i])) & INT64_MAX;
    own = Higher{}(own, {bits, 0 - bits});
  }
  own = block_reduce(own, Higher{});
  if (threadIdx.x != 0) return;
  atomicMax(&highest->magnitude, own.magnitude);
  atomicMax(&highest->negated, own.negated);
}

double from_bits(Bits bits) {
  double value;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

}  // namespace

Magnitudes magnitudes_of(DType dtype, const void* values, int64_t count) {
  constexpr double kNone = std::numeric_limits<double>::infinity();
  constexpr int64_t kValuesPerThread = 8;
  if (count == 0) return {kNone, 0};
  const Scratch<Highest> on_device(1);
  fill_zero(on_device.get(), sizeof(Highest));
  visit_wide_floating(dtype, [&](auto element) {
    launch_threads(find_highest<decltype(element)>, divide_up(count, kValuesPerThread), values,
                   count, on_device.get());
  });
  const Highest highest = read(on_device.get());
  return {highest.negated ? from_bits(0 - highest.negated) : kNone, from_bits(highest.magnitude)};
}
OPWHEEL_CUDA_TWIN(magnitudes_of);

}  // namespace opwheel::kernels::cuda
