#pragma once

#include "kernels/common/dtype.h"
#include "kernels/cuda/memory.cuh"
#include "kernels/points/voxels.h"

namespace opwheel::kernels::cuda {

template <class T>
struct Interval {
  T low, high;
};

struct Hull {
  template <class T>
  __device__ Interval<T> operator()(Interval<T> a, Interval<T> b) const {
    return {a.low < b.low ? a.low : b.low, a.high > b.high ? a.high : b.high};
  }
};

// The range of each coordinate of `points`, which is [count, dims], finite, and has a row.
Scratch<Interval<Number>> bounds_of(DType dtype, const void* points, int64_t count, int64_t dims);

}  // namespace opwheel::kernels::cuda
