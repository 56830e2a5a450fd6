// The C functions that make, read and free a tensor.
#include "ops/tensors.h"

#include <algorithm>

#include "binding/binding.h"
#include "capi/handles.h"
#include "capi/status.h"
#include "ops/checks.h"

namespace opwheel::capi {
namespace {

constexpr std::pair<int32_t, DType> kDTypes[] = {
    {OPWHEEL_UINT8, DType::UInt8},         {OPWHEEL_INT8, DType::Int8},
    {OPWHEEL_INT16, DType::Int16},         {OPWHEEL_INT32, DType::Int32},
    {OPWHEEL_INT64, DType::Int64},         {OPWHEEL_FLOAT16, DType::Float16},
    {OPWHEEL_FLOAT32, DType::Float32},     {OPWHEEL_FLOAT64, DType::Float64},
    {OPWHEEL_BOOL, DType::Bool},           {OPWHEEL_BFLOAT16, DType::BFloat16},
    {OPWHEEL_COMPLEX64, DType::Complex64}, {OPWHEEL_COMPLEX128, DType::Complex128},
};

DType dtype_from(int32_t code) {
  for (const auto& [theirs, ours] : kDTypes) {
    if (theirs == code) return ours;
  }
  fail("dtype is ", code, ", which is not an opwheel_dtype");
}

int32_t code_of(DType dtype) {
  for (const auto& [theirs, ours] : kDTypes) {
    if (ours == dtype) return theirs;
  }
  fail("tensor must be of an opwheel_dtype, but is ", dtype);
}

Tensor defined(const opwheel_tensor* handle) {
  Tensor tensor = borrow(not_null("tensor", handle));
  if (!tensor.is_defined()) fail("tensor is an undefined tensor");
  return tensor;
}

void check_buffer(const void* data, int64_t bytes, const Shape& shape, DType dtype) {
  int64_t needed = std::count(shape.begin(), shape.end(), 0) ? 0 : size_of(dtype);
  for (const int64_t size : shape) {
    if (size < 0) fail("shape is ", shape, ", but no size may be negative");
    if (__builtin_mul_overflow(needed, size, &needed)) fail("shape ", shape, " is too large");
  }
  if (bytes != needed) {
    fail("data has ", bytes, " bytes, but ", dtype, " of shape ", shape, " takes ", needed);
  }
  if (bytes > 0) not_null("data", data);
}

Tensor from_bytes(DType dtype, const Shape& shape, const void* data, int64_t bytes) {
  check_buffer(data, bytes, shape, dtype);
  Tensor tensor = ops::allocate(shape, dtype);
  const auto* source = static_cast<const uint8_t*>(data);
  auto* target = static_cast<uint8_t*>(tensor.data());
  if (dtype == DType::Bool) {
    // torch takes a bool for 0 or 1, and a host's true may be any other byte.
    std::transform(source, source + bytes, target, [](uint8_t byte) { return byte != 0; });
  } else {
    std::copy_n(source, bytes, target);
  }
  return tensor;
}

}  // namespace
}  // namespace opwheel::capi

using namespace opwheel;
using namespace opwheel::capi;

opwheel_status opwheel_tensor_new(int32_t dtype, const int64_t* shape, int32_t rank,
                                  const void* data, int64_t bytes, opwheel_tensor** tensor) {
  if (tensor) *tensor = nullptr;
  return using_torch(__func__, [&] {
    not_null("tensor", tensor);
    ops::check_size("rank", rank);
    if (rank > 0) not_null("shape", shape);
    *tensor = hand_over(from_bytes(dtype_from(dtype), Shape(shape, shape + rank), data, bytes));
  });
}

opwheel_status opwheel_tensor_dtype(const opwheel_tensor* tensor, int32_t* dtype) {
  return using_torch(__func__,
                     [&] { *not_null("dtype", dtype) = code_of(defined(tensor).dtype()); });
}

opwheel_status opwheel_tensor_rank(const opwheel_tensor* tensor, int32_t* rank) {
  return using_torch(__func__, [&] { *not_null("rank", rank) = defined(tensor).dim(); });
}

opwheel_status opwheel_tensor_shape(const opwheel_tensor* tensor, int64_t* shape,
                                    int32_t capacity) {
  return using_torch(__func__, [&] {
    const Shape sizes = defined(tensor).shape();
    if (capacity < static_cast<int64_t>(sizes.size())) {
      fail("capacity is ", capacity, ", but the tensor has shape ", sizes);
    }
    if (!sizes.empty()) std::copy(sizes.begin(), sizes.end(), not_null("shape", shape));
  });
}

opwheel_status opwheel_tensor_read(const opwheel_tensor* tensor, void* data, int64_t bytes) {
  return using_torch(__func__, [&] {
    const Tensor source = defined(tensor);
    ops::check_readable("tensor", source);
    ops::check_numbers("tensor", source);
    check_buffer(data, bytes, source.shape(), source.dtype());
    const Tensor elements = ops::on_host(binding::resolved(source));
    std::copy_n(static_cast<const uint8_t*>(elements.data()), bytes, static_cast<uint8_t*>(data));
  });
}

void opwheel_tensor_free(opwheel_tensor* tensor) {
  if (tensor) using_torch([&] { const Tensor freed(tensor); });
}
