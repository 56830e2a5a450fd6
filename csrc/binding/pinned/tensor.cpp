#include "binding/tensor.h"

#include <ATen/EmptyTensor.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/bmm.h>
#include <ATen/ops/empty_strided.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/mm.h>

#include "binding/pinned/aten.h"

namespace opwheel {
namespace {

using binding::aten;
using binding::wrap;

constexpr std::pair<DType, at::ScalarType> kScalarTypes[] = {
    {DType::Float32, at::kFloat},
    {DType::Int64, at::kLong},
    {DType::Float64, at::kDouble},
    {DType::Float16, at::kHalf},
    {DType::BFloat16, at::kBFloat16},
    {DType::Int32, at::kInt},
    {DType::Int16, at::kShort},
    {DType::Int8, at::kChar},
    {DType::UInt8, at::kByte},
    {DType::Bool, at::kBool},
    {DType::Complex64, at::kComplexFloat},
    {DType::Complex128, at::kComplexDouble},
};

at::ScalarType scalar_type_of(DType dtype) {
  for (const auto& [ours, theirs] : kScalarTypes) {
    if (ours == dtype) return theirs;
  }
  throw_unhandled(dtype);
}

}  // namespace

Tensor::Tensor(const Tensor& other) : handle_(new at::Tensor(aten(other))) {}

Tensor::~Tensor() { delete static_cast<at::Tensor*>(handle_); }

OptionalTensor Tensor::try_allocate(const Shape& shape, const Shape& strides, DType dtype,
                                    Device device) {
  try {
    // As torch's own kernels do, unless a mode or a trace has to see it.
    const c10::DispatchKeySet included = c10::impl::tls_local_dispatch_key_set().included_;
    if (device.is_cpu() && (included | c10::default_included_set) == c10::default_included_set) {
      return wrap(
          at::Tensor(at::detail::empty_strided_cpu(shape, strides, scalar_type_of(dtype), false)));
    }
    const auto options = at::TensorOptions(scalar_type_of(dtype)).device(binding::aten(device));
    return wrap(at::empty_strided(shape, strides, options));
  } catch (const c10::Error&) {
    return std::nullopt;
  }
}

Tensor Tensor::over(void* data, const Shape& shape, const Shape& strides, DType dtype) {
  return wrap(at::from_blob(data, shape, strides, at::TensorOptions(scalar_type_of(dtype))));
}

bool Tensor::is_defined() const { return aten(*this).defined(); }

bool Tensor::is_strided() const { return aten(*this).layout() == at::kStrided; }

bool Tensor::is_contiguous() const { return aten(*this).is_contiguous(); }

Device Tensor::device() const {
  const at::Device device = aten(*this).device();
  return {static_cast<int>(device.type()), device.index()};
}

const char* Tensor::device_type() const {
  thread_local std::string name;
  name = c10::DeviceTypeName(aten(*this).device().type(), /*lower_case=*/true);
  return name.c_str();
}

DType Tensor::dtype() const {
  for (const auto& [ours, theirs] : kScalarTypes) {
    if (theirs == aten(*this).scalar_type()) return ours;
  }
  return DType::Other;
}

int64_t Tensor::dim() const { return aten(*this).dim(); }

int64_t Tensor::size(int64_t dim) const { return aten(*this).size(dim); }

int64_t Tensor::numel() const { return aten(*this).numel(); }

Shape Tensor::shape() const { return aten(*this).sizes().vec(); }

Shape Tensor::strides() const { return aten(*this).strides().vec(); }

void* Tensor::data() const {
#if OPWHEEL_TORCH_AT_LEAST(2, 1)
  // Asking for a mutable pointer copies a copy-on-write input. Only fresh tensors are written.
  return const_cast<void*>(aten(*this).const_data_ptr());
#else
  return aten(*this).data_ptr();
#endif
}

int64_t Tensor::storage_offset() const { return aten(*this).storage_offset(); }

// An alias sees torch.func's wrappers, which have none. The op checks what they wrap.
int64_t Tensor::storage_bytes() const {
  return aten(*this).has_storage() ? aten(*this).storage().nbytes() : INT64_MAX;
}

Tensor Tensor::view(const Shape& shape, const Shape& strides, int64_t offset) const {
  return wrap(aten(*this).as_strided(shape, strides, storage_offset() + offset));
}

void Tensor::copy_at_once(const Tensor& source) const { aten(*this).copy_(aten(source)); }

void Tensor::scatter_from(int64_t dim, const Tensor& index, const Tensor& source) const {
  aten(*this).scatter_(dim, aten(index), aten(source));
}

void Tensor::multiply_from(const Tensor& left, const Tensor& right) const {
  const at::AutoDispatchBelowADInplaceOrView no_autograd;
  if (dim() == 2) {
    at::mm_out(aten(*this), aten(left), aten(right));
  } else {
    at::bmm_out(aten(*this), aten(left), aten(right));
  }
}

}  // namespace opwheel
