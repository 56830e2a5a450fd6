// Makes the tensors that kernels read and write.
#pragma once

#include "binding/tensor.h"

namespace opwheel::ops {

// Contiguous and uninitialised.
Tensor allocate(const Shape& shape, DType dtype);
OptionalTensor allocate_if(bool wanted, const Shape& shape, DType dtype);

// Contiguous and of that dtype: the tensor itself if it is so already, else a copy.
Tensor dense(const Tensor& tensor, DType dtype);
Tensor dense(const Tensor& tensor);
OptionalTensor dense(const OptionalTensor& tensor, DType dtype);

inline void* data_or_null(const OptionalTensor& tensor) {
  return tensor ? tensor->data() : nullptr;
}

// Of [N, C, H, W]. A tensor that is contiguous as well does not count.
bool is_channels_last(const Tensor& map);

// The product of shape[begin], ..., shape[end - 1].
int64_t product(const Shape& shape, int64_t begin, int64_t end);

Shape with_size(Shape shape, int64_t dim, int64_t size);

}  // namespace opwheel::ops
