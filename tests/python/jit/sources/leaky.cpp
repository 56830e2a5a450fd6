// An op with a kernel and a gradient of its own.
#include <ATen/Parallel.h>
#include <ATen/ops/empty_like.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/library.h>

namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// `values` where `signs` is positive, and a tenth of them elsewhere.
at::Tensor gate(const at::Tensor& values, const at::Tensor& signs) {
  const at::Tensor from = values.contiguous(), by = signs.contiguous();
  at::Tensor result = at::empty_like(from);
  const double *value = from.data_ptr<double>(), *sign = by.data_ptr<double>();
  double* out = result.data_ptr<double>();
  at::parallel_for(0, from.numel(), 16, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) out[i] = sign[i] > 0 ? value[i] : value[i] * 0.1;
  });
  return result;
}

struct Leaky : torch::autograd::Function<Leaky> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& x) {
    context->save_for_backward({x});
    return gate(x, x);
  }

  static variable_list backward(AutogradContext* context, variable_list gradients) {
    return {gate(gradients[0], context->get_saved_variables()[0])};
  }
};

}  // namespace

TORCH_LIBRARY(jit_leaky, m) {
  m.def("leaky", [](const at::Tensor& x) { return Leaky::apply(x); });
}
