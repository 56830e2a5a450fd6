// The device that an op runs on, and the step to that device's kernels.
#pragma once

#include <optional>

#include "binding/device.h"
#include "binding/text.h"
#include "kernels/cuda/companion.h"

namespace opwheel::ops {

// While it lives, this thread's ops allocate on the device and run its kernels. The table makes one
// for each call.
class DeviceScope {
 public:
  explicit DeviceScope(Device device);
  DeviceScope(const DeviceScope&) = delete;

 private:
  // A member, so that the outer scope comes back even if the constructor throws.
  struct Outer {
    Outer();
    ~Outer();
    DeviceScope* scope;
  };

  friend Device current_device();
  friend kernels::cuda::Call& cuda_call();

  Outer outer_;
  Device device_;
  std::optional<binding::DeviceGuard> guard_;
  kernels::cuda::Call call_;
};

// The CPU, outside any scope.
Device current_device();
inline bool on_cuda() { return !current_device().is_cpu(); }

// Only on CUDA.
kernels::cuda::Call& cuda_call();

// See Note [Checks on CUDA].
inline bool defers_checks() { return on_cuda() && cuda_call().defers_checks; }

kernels::cuda::AnyFunction find_cuda_kernel(const char* name);

template <class Function>
struct CudaKernel;

template <class Result, class... Parameters>
struct CudaKernel<Result (*)(Parameters...)> {
  Result operator()(Parameters... arguments) const {
    kernels::cuda::Call& call = cuda_call();
    const auto entry =
        reinterpret_cast<Result (*)(kernels::cuda::Call&, Parameters...)>(find_cuda_kernel(name));
    if constexpr (std::is_void_v<Result>) {
      entry(call, arguments...);
      if (*call.error) fail(call.error);
    } else {
      const Result result = entry(call, arguments...);
      if (*call.error) fail(call.error);
      return result;
    }
  }

  const char* name;
};

template <auto kOnCpu>
struct Kernel;

template <class Result, class... Parameters, Result (*kOnCpu)(Parameters...)>
struct Kernel<kOnCpu> {
  Result operator()(Parameters... arguments) const {
    return on_cuda() ? CudaKernel<decltype(kOnCpu)>{name}(arguments...) : kOnCpu(arguments...);
  }

  const char* name;
};

}  // namespace opwheel::ops

// The kernel of this name for the current device: `OPWHEEL_KERNEL(scatter)(reduction, groups)`.
#define OPWHEEL_KERNEL(name) (::opwheel::ops::Kernel<&::opwheel::kernels::name>{#name})

// A kernel that only CUDA has.
#define OPWHEEL_CUDA_KERNEL(name) \
  (::opwheel::ops::CudaKernel<decltype(&::opwheel::kernels::cuda::name)>{#name})
