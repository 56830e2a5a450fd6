#pragma once

#include <cstring>

#include "kernels/cuda/memory.cuh"

namespace opwheel::kernels::cuda {

template <class T>
struct FewValues {
  static constexpr int kMost = 2;
  T at[kMost];
};

template <class T>
__global__ void store_few(FewValues<T> values, int count, T* to) {
  OPWHEEL_CUDA_UNROLL
  for (int i = 0; i < FewValues<T>::kMost; ++i) {
    if (i < count) to[i] = values.at[i];
  }
}

// A copy on the device. What describes a single cloud travels as a kernel's argument, which a CUDA
// graph can record: of a copy, it would keep only the address on the host.
template <class T>
Scratch<T> upload(const T* values, int64_t count) {
  Scratch<T> copy(count);
  if (count > FewValues<T>::kMost) {
    copy_to_device(values, count * sizeof(T), copy.get());
  } else if (count > 0) {
    FewValues<T> few{};
    std::memcpy(few.at, values, count * sizeof(T));
    launch_blocks(store_few<T>, 1, 1, few, count, copy.get());
  }
  return copy;
}

}  // namespace opwheel::kernels::cuda
