// The stable ABI takes a kernel as a function pointer with no context. So each operator needs a
// function of its own, and each file of ops compiles as many as it has use for.
#pragma once

#include <array>
#include <cstdint>
#include <utility>

namespace opwheel {

struct Operator;

struct BareKernel {
  struct Target {
    void (*run)(const Operator&, uint64_t* stack);
    const Operator* op;
  };

  void (*function)(uint64_t* stack, uint64_t arguments, uint64_t results);
  Target* target;  // what `function` calls, for the binding to set
};

template <auto Owner, size_t Index>
struct BareKernelOf {
  static inline BareKernel::Target target{};
  static void function(uint64_t* stack, uint64_t, uint64_t) { target.run(*target.op, stack); }
};

template <auto Owner, size_t... I>
constexpr std::array<BareKernel, sizeof...(I)> bare_kernels(std::index_sequence<I...>) {
  return {BareKernel{BareKernelOf<Owner, I>::function, &BareKernelOf<Owner, I>::target}...};
}

}  // namespace opwheel
