// Arithmetic on chosen rows of two matrices.
#pragma once

#include "kernels/common/cpu.h"
#include "kernels/common/dtype.h"
#include "kernels/common/portable.h"

namespace opwheel::kernels {

enum class Arithmetic { Add, Sub, Mul, Div };

// out[i] = left[left_index[i]] op right[right_index[i]]. Without an index, row i is taken.
struct Sampled {
  Arithmetic arithmetic;
  DType dtype;  // a floating type, or int64 but not for Div
  int64_t count, width;
  const void *left, *right;
  const int64_t *left_index, *right_index;
  void* out;
};

void sampled(const Sampled& operands);

template <Isa>
void sampled_range(const Sampled& operands, int64_t begin, int64_t end);

namespace {

template <Arithmetic A, class V>
OPWHEEL_PORTABLE inline V calculate(V left, V right) {
  if constexpr (A == Arithmetic::Add) {
    return left + right;
  } else if constexpr (A == Arithmetic::Sub) {
    return left - right;
  } else if constexpr (A == Arithmetic::Mul) {
    return left * right;
  } else {
    return left / right;
  }
}

// Calls `body(element, tag)`. Integers are unsigned there, so that they wrap.
template <class Body>
void visit_sampled(const Sampled& operands, const Body& body) {
  const auto with = [&](auto element) {
    using A = Arithmetic;
    if (operands.arithmetic == A::Add) return body(element, std::integral_constant<A, A::Add>{});
    if (operands.arithmetic == A::Sub) return body(element, std::integral_constant<A, A::Sub>{});
    if (operands.arithmetic == A::Mul) return body(element, std::integral_constant<A, A::Mul>{});
    if constexpr (!std::is_integral_v<decltype(element)>) {
      body(element, std::integral_constant<A, A::Div>{});
    }
  };
  if (operands.dtype == DType::Int64) return with(uint64_t{});
  visit_floating(operands.dtype, with);
}

}  // namespace
}  // namespace opwheel::kernels
