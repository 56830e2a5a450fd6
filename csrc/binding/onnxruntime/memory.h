// The memory under this binding's tensors.
#pragma once

#include <memory>

#include "binding/tensor.h"

namespace opwheel::onnxruntime {

struct Storage {
  void* data;
  int64_t bytes;
  std::shared_ptr<void> owner;  // null if the runtime owns the memory
};

// The tensor starts where the storage does.
Tensor tensor_on(std::shared_ptr<const Storage> storage, const Shape& shape, const Shape& strides,
                 DType dtype);
const Storage* storage_of(const Tensor& tensor);

Shape contiguous_strides(const Shape& shape);

// Contiguous, and never in an output's memory. Throws std::bad_alloc.
Tensor own_tensor(const Shape& shape, DType dtype);

}  // namespace opwheel::onnxruntime
