#include "ops/tensors.h"

#include <algorithm>

#include "binding/text.h"
#include "kernels/common/memory.h"

namespace opwheel::ops {

Tensor allocate(const Shape& shape, DType dtype, Device device) {
  Shape strides(shape.size());
  int64_t stride = 1, bytes = 0;
  bool overflows = false;
  for (size_t d = shape.size(); d-- > 0;) {
    strides[d] = stride;
    overflows |= __builtin_mul_overflow(stride, std::max<int64_t>(shape[d], 1), &stride);
  }
  overflows |= __builtin_mul_overflow(stride, size_of(dtype), &bytes);
  // Not left to torch, since the stable ABI logs a backtrace for each failure.
  const bool is_empty = std::count(shape.begin(), shape.end(), 0) > 0;
  overflows |= (is_empty ? stride : bytes) > kMostBytes;
  OptionalTensor tensor =
      overflows ? std::nullopt : Tensor::try_allocate(shape, strides, dtype, device);
  if (!tensor) {
    // Training loops look for torch's first words, to retry with a smaller batch.
    fail(device.is_cpu() ? "" : "CUDA out of memory. There is ",
         "not enough memory for a tensor of shape ", shape, " and dtype ", dtype);
  }
  if (device.is_cpu()) kernels::prefer_huge_pages(tensor->data(), is_empty ? 0 : bytes);
  return std::move(*tensor);
}

OptionalTensor allocate_if(bool wanted, const Shape& shape, DType dtype) {
  return wanted ? OptionalTensor(allocate(shape, dtype)) : std::nullopt;
}

void clear(const Tensor& tensor) {
  OPWHEEL_KERNEL(fill_zero)(tensor.data(), tensor.numel() * size_of(tensor.dtype()));
}

Tensor dense(const Tensor& tensor, DType dtype) {
  return tensor.dtype() == dtype && tensor.is_contiguous() ? tensor : dense_copy(tensor, dtype);
}

Tensor dense_copy(const Tensor& tensor, DType dtype) {
  Tensor copy = allocate(tensor.shape(), dtype, tensor.device());
  copy.copy_from(tensor);
  return copy;
}

Tensor dense(const Tensor& tensor) { return dense(tensor, tensor.dtype()); }

OptionalTensor dense(const OptionalTensor& tensor, DType dtype) {
  return tensor ? OptionalTensor(dense(*tensor, dtype)) : std::nullopt;
}

Tensor on_host(const Tensor& tensor) {
  if (tensor.device().is_cpu()) return dense(tensor);
  Tensor copy = allocate(tensor.shape(), tensor.dtype(), Device{});
  if (tensor.device() == current_device()) {
    // torch's C shim would drop the text of a CUDA error.
    const int64_t bytes = copy.numel() * size_of(copy.dtype());
    OPWHEEL_CUDA_KERNEL(copy_to_host)(dense(tensor).data(), bytes, copy.data());
  } else {
    copy.copy_from(tensor);
  }
  return copy;
}

bool is_channels_last(const Tensor& map) {
  const Shape shape = map.shape(), strides = map.strides();
  int64_t expected = 1;
  for (const int d : {1, 3, 2, 0}) {
    if (shape[d] != 1 && strides[d] != expected) return false;
    expected *= shape[d];
  }
  return !map.is_contiguous();
}

int64_t product(const Shape& shape, int64_t begin, int64_t end) {
  int64_t result = 1;
  for (int64_t d = begin; d < end; ++d) result *= shape[d];
  return result;
}

Shape with_size(Shape shape, int64_t dim, int64_t size) {
  shape[dim] = size;
  return shape;
}

}  // namespace opwheel::ops
