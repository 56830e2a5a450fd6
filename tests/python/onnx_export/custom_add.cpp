#include <ATen/core/Tensor.h>
#include <ATen/core/op_registration/op_registration.h>

// It reads memory, as most kernels do, and so cannot run on fake tensors.
at::Tensor custom_add(at::Tensor self, at::Tensor other) {
  const at::Tensor sum = self.clone(at::MemoryFormat::Contiguous), added = other.contiguous();
  for (int64_t i = 0; i < sum.numel(); ++i) sum.data_ptr<float>()[i] += added.data_ptr<float>()[i];
  return sum;
}

static auto registry = torch::RegisterOperators("custom_namespace::custom_add", &custom_add);
