#include "binding/tensor.h"

#include "binding/stable/status.h"

namespace opwheel {
namespace {

struct DTypeCode {
  DType dtype;
  int32_t (*code)();
};

// Not constexpr: on Windows, the address of an imported function is not a constant.
const DTypeCode kDTypeCodes[] = {
    {DType::Float32, aoti_torch_dtype_float32},
    {DType::Int64, aoti_torch_dtype_int64},
    {DType::Float64, aoti_torch_dtype_float64},
    {DType::Float16, aoti_torch_dtype_float16},
    {DType::BFloat16, aoti_torch_dtype_bfloat16},
    {DType::Int32, aoti_torch_dtype_int32},
    {DType::Int16, aoti_torch_dtype_int16},
    {DType::Int8, aoti_torch_dtype_int8},
    {DType::UInt8, aoti_torch_dtype_uint8},
    {DType::Bool, aoti_torch_dtype_bool},
    {DType::Complex64, aoti_torch_dtype_complex64},
    {DType::Complex128, aoti_torch_dtype_complex128},
};

int32_t code_of(DType dtype) {
  for (const DTypeCode& entry : kDTypeCodes) {
    if (entry.dtype == dtype) return entry.code();
  }
  throw_unhandled(dtype);
}

AtenTensorHandle aten(const Tensor& tensor) {
  return static_cast<AtenTensorHandle>(tensor.handle());
}

// A stack owns its tensors, the result too.
StableIValue boxed(Tensor tensor) { return reinterpret_cast<StableIValue>(tensor.release()); }

template <class T>
T ask(AOTITorchError (*getter)(AtenTensorHandle, T*), const Tensor& tensor) {
  T answer{};
  OPWHEEL_CHECKED(getter(aten(tensor), &answer));
  return answer;
}

}  // namespace

Tensor::Tensor(const Tensor& other) : handle_(ask(aoti_torch_new_tensor_handle, other)) {}

Tensor::~Tensor() {
  if (handle_) aoti_torch_delete_tensor_object(aten(*this));
}

OptionalTensor Tensor::try_allocate(const Shape& shape, const Shape& strides, DType dtype,
                                    Device device) {
  AtenTensorHandle handle = nullptr;
  if (aoti_torch_empty_strided(shape.size(), shape.data(), strides.data(), code_of(dtype),
                               device.type, device.index, &handle) != AOTI_TORCH_SUCCESS) {
    return std::nullopt;
  }
  return Tensor(handle);
}

Tensor Tensor::over(void* data, const Shape& shape, const Shape& strides, DType dtype) {
  AtenTensorHandle handle = nullptr;
  OPWHEEL_CHECKED(aoti_torch_create_tensor_from_blob(data, shape.size(), shape.data(),
                                                     strides.data(), 0, code_of(dtype),
                                                     aoti_torch_device_type_cpu(), -1, &handle));
  return Tensor(handle);
}

bool Tensor::is_defined() const { return ask(aoti_torch_is_defined, *this); }

bool Tensor::is_strided() const {
  return ask(aoti_torch_get_layout, *this) == aoti_torch_layout_strided();
}

bool Tensor::is_contiguous() const { return ask(aoti_torch_is_contiguous, *this); }

Device Tensor::device() const {
  return {ask(aoti_torch_get_device_type, *this), ask(aoti_torch_get_device_index, *this)};
}

const char* Tensor::device_type() const {
  const int32_t type = ask(aoti_torch_get_device_type, *this);
  if (type == aoti_torch_device_type_meta()) return "meta";
  if (type == aoti_torch_device_type_mps()) return "mps";
  if (type == aoti_torch_device_type_xpu()) return "xpu";
  return "another device";
}

DType Tensor::dtype() const {
  const int32_t code = ask(aoti_torch_get_dtype, *this);
  for (const DTypeCode& entry : kDTypeCodes) {
    if (entry.code() == code) return entry.dtype;
  }
  return DType::Other;
}

int64_t Tensor::dim() const { return ask(aoti_torch_get_dim, *this); }

int64_t Tensor::size(int64_t dim) const {
  int64_t size = 0;
  OPWHEEL_CHECKED(aoti_torch_get_size(aten(*this), dim, &size));
  return size;
}

int64_t Tensor::numel() const { return ask(aoti_torch_get_numel, *this); }

Shape Tensor::shape() const {
  const int64_t* sizes = ask(aoti_torch_get_sizes, *this);
  return Shape(sizes, sizes + dim());
}

Shape Tensor::strides() const {
  const int64_t* strides = ask(aoti_torch_get_strides, *this);
  return Shape(strides, strides + dim());
}

// The const getter, since asking for a mutable pointer copies a copy-on-write input. Only fresh
// tensors are written through it.
void* Tensor::data() const { return const_cast<void*>(ask(torch_get_const_data_ptr, *this)); }

int64_t Tensor::storage_offset() const { return ask(aoti_torch_get_storage_offset, *this); }

int64_t Tensor::storage_bytes() const { return ask(aoti_torch_get_storage_size, *this); }

Tensor Tensor::view(const Shape& shape, const Shape& strides, int64_t offset) const {
  AtenTensorHandle handle = nullptr;
  OPWHEEL_CHECKED(aoti_torch__reinterpret_tensor(aten(*this), shape.size(), shape.data(),
                                                 strides.data(), offset, &handle));
  return Tensor(handle);
}

void Tensor::copy_at_once(const Tensor& source) const {
  OPWHEEL_CHECKED(aoti_torch_copy_(aten(*this), aten(source), 0));
}

void Tensor::scatter_from(int64_t dim, const Tensor& index, const Tensor& source) const {
  StableIValue stack[] = {boxed(*this), static_cast<StableIValue>(dim), boxed(index),
                          boxed(source)};
  OPWHEEL_CHECKED(torch_call_dispatcher("aten::scatter_", "src", stack, TORCH_TARGET_VERSION));
  const Tensor result(reinterpret_cast<AtenTensorHandle>(stack[0]));
}

void Tensor::multiply_from(const Tensor& left, const Tensor& right) const {
  StableIValue stack[] = {boxed(left), boxed(right), boxed(*this)};
  const char* const product = dim() == 2 ? "aten::mm" : "aten::bmm";
  OPWHEEL_CHECKED(torch_call_dispatcher(product, "out", stack, TORCH_TARGET_VERSION));
  const Tensor result(reinterpret_cast<AtenTensorHandle>(stack[0]));
}

}  // namespace opwheel
