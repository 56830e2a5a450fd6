// Offers kernels to the op library. See Note [The companion].
#pragma once

#include <cstdio>
#include <exception>
#include <type_traits>

#include "kernels/cuda/companion.h"

namespace opwheel::kernels::cuda {

// The call that this thread is in.
Call*& current_call();
inline const Call& call() { return *current_call(); }

bool add_entry(const char* name, AnyFunction function);

template <class Function, Function kFunction>
struct Entry;

template <class Result, class... Parameters, Result (*kFunction)(Parameters...)>
struct Entry<Result (*)(Parameters...), kFunction> {
  static Result run(Call& call, Parameters... arguments) {
    current_call() = &call;
    try {
      return kFunction(arguments...);
    } catch (const std::exception& error) {
      std::snprintf(call.error, sizeof call.error, "%s", error.what());
      return Result();
    }
  }
};

}  // namespace opwheel::kernels::cuda

// For a kernel that a plain header declares in namespace cuda. Ops call it by OPWHEEL_CUDA_KERNEL.
#define OPWHEEL_CUDA_ENTRY(name)                      \
  [[maybe_unused]] static const bool name##_offered = \
      add_entry(#name, reinterpret_cast<AnyFunction>(&Entry<decltype(&name), &name>::run))

// For a kernel with the signature of the CPU kernel of its name. Ops call both by OPWHEEL_KERNEL.
#define OPWHEEL_CUDA_TWIN(name)                                                        \
  static_assert(std::is_same_v<decltype(&name), decltype(&::opwheel::kernels::name)>); \
  OPWHEEL_CUDA_ENTRY(name)
