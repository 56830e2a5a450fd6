// Makes the tensors that kernels read and write.
#pragma once

#include "binding/tensor.h"
#include "ops/device.h"

namespace opwheel::ops {

// No address space is larger.
constexpr int64_t kMostBytes = int64_t{1} << 47;

// Contiguous and uninitialised.
Tensor allocate(const Shape& shape, DType dtype, Device device = current_device());
OptionalTensor allocate_if(bool wanted, const Shape& shape, DType dtype);

// Zeroes a contiguous tensor.
void clear(const Tensor& tensor);

// Contiguous and of that dtype: the tensor itself if it is so already, else a copy.
Tensor dense(const Tensor& tensor, DType dtype);
Tensor dense(const Tensor& tensor);
// A copy in any case.
Tensor dense_copy(const Tensor& tensor, DType dtype);
OptionalTensor dense(const OptionalTensor& tensor, DType dtype);

// Contiguous and on the CPU, where an op may read it. From CUDA that waits for the stream, so it is
// for errors and for a few numbers that decide a shape.
Tensor on_host(const Tensor& tensor);

template <class T>
T* data_of(const Tensor& tensor) {
  return static_cast<T*>(tensor.data());
}

template <class T = void>
T* data_or_null(const OptionalTensor& tensor) {
  return tensor ? data_of<T>(*tensor) : nullptr;
}

// Of [N, C, H, W]. A tensor that is contiguous as well does not count.
bool is_channels_last(const Tensor& map);

// The product of shape[begin], ..., shape[end - 1].
int64_t product(const Shape& shape, int64_t begin, int64_t end);

Shape with_size(Shape shape, int64_t dim, int64_t size);

}  // namespace opwheel::ops
