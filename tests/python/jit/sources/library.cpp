// Includes Python's headers out of habit, as most extensions do.
#include <torch/extension.h>

namespace {

torch::Tensor scale(const torch::Tensor& x, double factor) {
  TORCH_CHECK(factor != 0, "factor must not be zero");
  return x * factor;
}

torch::Tensor scale_by(const torch::Tensor& x, const torch::Tensor& factor) { return x * factor; }

torch::Tensor thread_numbers(int64_t count) {
  torch::Tensor numbers = torch::full({count}, -1, torch::kLong);
  int64_t* data = numbers.data_ptr<int64_t>();
  at::parallel_for(0, count, 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) data[i] = at::get_thread_num();
  });
  return numbers;
}

std::string macros() {
  std::string names = C10_STRINGIZE(TORCH_EXTENSION_NAME);
#ifdef __OPTIMIZE__
  names += " __OPTIMIZE__";
#endif
#ifdef __FAST_MATH__
  names += " __FAST_MATH__";
#endif
#ifdef CUDA_OP
  names += " CUDA_OP";
#endif
  return names;
}

struct Counter : torch::CustomClassHolder {
  int64_t count = 0;
  int64_t next() { return ++count; }
};

}  // namespace

TORCH_LIBRARY(jit_library, m) {
  m.def("scale", scale);
  m.def("scale.by_tensor", scale_by);
  m.def("thread_numbers", thread_numbers);
  m.def("macros", macros);
  m.def("which", [] { return int64_t{1}; });
  m.class_<Counter>("Counter").def(torch::init<>()).def("next", &Counter::next);
}

TORCH_LIBRARY_FRAGMENT(jit_other, m) {
  m.def("which", [] { return int64_t{2}; });
}
