// Makes the emulated memory a torch device. torch's own ops on it go through the CPU.
#include <ATen/EmptyTensor.h>
#include <ATen/Parallel.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/matmul.h>
#include <ATen/ops/view_native.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/library.h>

#include "emulator.h"

namespace emulator {
namespace {

constexpr c10::DeviceType kType = c10::DeviceType::PrivateUse1;
constexpr c10::DispatchKeySet kKeys(c10::DispatchKey::PrivateUse1);
thread_local c10::DeviceIndex current = 0;

struct Guard : c10::impl::NoOpDeviceGuardImpl<kType> {
  c10::Device getDevice() const override { return {kType, current}; }
  void setDevice(c10::Device device) const override { uncheckedSetDevice(device); }
  void uncheckedSetDevice(c10::Device device) const noexcept override { current = device.index(); }
  c10::Device exchangeDevice(c10::Device device) const override {
    return {kType, std::exchange(current, device.index())};
  }
  c10::Stream getStream(c10::Device device) const noexcept override {
    return c10::Stream(c10::Stream::DEFAULT, device);
  }
  c10::Stream exchangeStream(c10::Stream stream) const noexcept override { return stream; }
  c10::DeviceIndex deviceCount() const noexcept override { return kDevices; }
  void record(void**, const c10::Stream&, c10::DeviceIndex, c10::EventFlag) const override {}
  void block(void*, const c10::Stream&) const override {}
};
C10_REGISTER_GUARD_IMPL(PrivateUse1, Guard);

struct Allocator : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    void* const block = emulator::allocate(bytes);
    TORCH_CHECK_WITH(OutOfMemoryError, block || bytes == 0, "the emulated device is out of memory");
    return {block, block, release, {kType, current}};
  }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    const DeviceAccess access;
    default_copy_data(to, from, bytes);
  }
} allocator;
REGISTER_ALLOCATOR(kType, &allocator)

struct Hooks : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
};
const bool kHasHooks = (at::RegisterPrivateUse1HooksInterface(new Hooks), true);

at::Tensor empty(at::IntArrayRef shape, std::optional<at::ScalarType> dtype,
                 std::optional<at::Layout>, std::optional<at::Device> device, std::optional<bool>,
                 std::optional<at::MemoryFormat> format) {
  const c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_generic(shape, &allocator, kKeys, c10::dtype_or_default(dtype), format);
}

at::Tensor empty_strided(at::IntArrayRef shape, at::IntArrayRef strides,
                         std::optional<at::ScalarType> dtype, std::optional<at::Layout>,
                         std::optional<at::Device> device, std::optional<bool>) {
  const c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_strided_generic(shape, strides, &allocator, kKeys,
                                           c10::dtype_or_default(dtype));
}

// The same memory, for as long as the device is open.
at::Tensor as_cpu(const at::Tensor& tensor) {
  if (tensor.is_cpu()) return tensor;
  return at::from_blob(tensor.data_ptr(), tensor.sizes(), tensor.strides(), tensor.dtype());
}

at::Tensor copy(const at::Tensor& from, const at::Tensor& to, bool) {
  if (to.numel() == 0) return to;
  if (from.is_cpu() || to.is_cpu()) {
    const char* const error = wait_for_stream();
    TORCH_CHECK(!error, error);
  }
  const DeviceAccess access;
  as_cpu(to).copy_(as_cpu(from));
  return to;
}

// torch resizes only the empty tensors that it has made for results.
const at::Tensor& resize(const at::Tensor& tensor, at::IntArrayRef shape,
                         std::optional<at::MemoryFormat>) {
  if (tensor.sizes() == shape) return tensor;
  const at::Tensor fresh = empty(shape, tensor.scalar_type(), {}, tensor.device(), {}, {});
  tensor.unsafeGetTensorImpl()->set_storage_keep_dtype(fresh.storage());
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(shape, fresh.strides(), 0);
  return tensor;
}

at::Tensor copy_and_resize(const at::Tensor& from, const at::Tensor& to) {
  return copy(from, resize(to, from.sizes(), {}), false);
}

// As on a GPU, it waits for nothing, and the host's count of threads does not change its bits.
at::Tensor& multiply(const at::Tensor& left, const at::Tensor& right, at::Tensor& out) {
  const DeviceAccess access;
  const int threads = at::get_num_threads();
  at::set_num_threads(1);
  const at::Tensor product = at::matmul(as_cpu(left), as_cpu(right));
  at::set_num_threads(threads);
  as_cpu(resize(out, product.sizes(), {})).copy_(product);
  return out;
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  library.impl("empty.memory_format", empty);
  library.impl("empty_strided", empty_strided);
  library.impl("_copy_from", copy);
  library.impl("_copy_from_and_resize", copy_and_resize);
  library.impl("resize_", resize);
  library.impl("mm.out", multiply);
  library.impl("bmm.out", multiply);
  library.impl("as_strided", at::native::as_strided_tensorimpl);
  library.impl("view", at::native::view);
  library.impl("_reshape_alias", at::native::_reshape_alias);
}

void through_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  at::native::cpu_fallback(op, stack, /*error_on_views=*/true);
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<through_cpu>());
}

// A tensor that says it is on a real GPU, for libraries that must refuse it untouched.
at::Tensor claim_cuda(const at::Tensor& like) {
  c10::Storage storage(c10::Storage::use_byte_size_t{}, like.nbytes(),
                       c10::DataPtr(nullptr, c10::Device(c10::kCUDA, 0)));
  auto tensor = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), c10::DispatchKeySet(c10::DispatchKey::CUDA), like.dtype());
  tensor.unsafeGetTensorImpl()->set_sizes_contiguous(like.sizes());
  return tensor;
}

TORCH_LIBRARY(emulator, library) { library.def("claim_cuda", claim_cuda); }

}  // namespace
}  // namespace emulator
