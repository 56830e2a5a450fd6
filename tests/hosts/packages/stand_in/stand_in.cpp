// The native half of the stand-in for TorchSharp: a handle is a tensor from `new`, until `delete`.
#include <ATen/ops/from_blob.h>
#include <ATen/ops/ones.h>
#include <torch/csrc/autograd/variable.h>
#include <torch/csrc/jit/serialization/import.h>

#include <cstring>

using at::Tensor;

static thread_local std::string last_error;

extern "C" {

// Of ones, if there is no data.
Tensor* make(float* data, const int64_t* shape, int rank, bool requires_grad) {
  const at::IntArrayRef sizes(shape, rank);
  const Tensor copy = data ? at::from_blob(data, sizes).clone() : at::ones(sizes);
  return new Tensor(torch::autograd::make_variable(copy, requires_grad));
}

void dispose(Tensor* tensor) { delete tensor; }

Tensor* sum(Tensor* tensor) { return new Tensor(tensor->sum()); }

void backward(Tensor* tensor) { tensor->backward(); }

Tensor* grad(Tensor* tensor) { return new Tensor(tensor->grad()); }

int64_t count_bytes(Tensor* tensor) { return tensor->nbytes(); }

void read_into(Tensor* tensor, void* data) {
  std::memcpy(data, tensor->contiguous().data_ptr(), tensor->nbytes());
}

const char* error() { return last_error.c_str(); }

// TorchSharp catches these two types and no others.
Tensor* run_model(const char* path, Tensor** inputs, int input_count) {
  try {
    std::vector<c10::IValue> arguments;
    for (int i = 0; i < input_count; ++i) arguments.emplace_back(*inputs[i]);
    return new Tensor(torch::jit::load(path).forward(arguments).toTensor());
  } catch (const c10::Error& error) {
    last_error = error.what();
  } catch (const std::runtime_error& error) {
    last_error = error.what();
  }
  return nullptr;
}
}
