#include "binding/onnxruntime/outputs.h"

#include "binding/onnxruntime/values.h"
#include "binding/text.h"

namespace opwheel::onnxruntime {
namespace {

thread_local Outputs* current_outputs = nullptr;

// That of torch's allocator, on which kernels may count. A caller can bind any memory to an output.
constexpr uintptr_t kAlignment = 64;

}  // namespace

Outputs::Outputs(Api api, OrtKernelContext* context,
                 const std::vector<std::optional<Shape>>& shapes)
    : api_(api), context_(context) {
  for (const std::optional<Shape>& shape : shapes) outputs_.push_back({shape});
  current_outputs = this;
}

Outputs::~Outputs() { current_outputs = nullptr; }

const Tensor& Outputs::tensor_of(size_t position, const Shape& shape) {
  OptionalTensor& tensor = outputs_[position].tensor;
  if (tensor) return *tensor;
  OrtValue* value = nullptr;
  api_.check(api_.KernelContext_GetOutput(context_, position, shape.data(), shape.size(), &value));
  if (!value) fail("the node's output ", position, " has no name");
  return tensor.emplace(tensor_over(api_, value));
}

std::shared_ptr<const Storage> Outputs::lend(const Shape& shape, DType dtype, int64_t bytes) try {
  if (!current_outputs || bytes == 0) return nullptr;
  std::vector<Output>& outputs = current_outputs->outputs_;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].shape != shape || !outputs[i].lent.expired()) continue;
    const Tensor& output = current_outputs->tensor_of(i, shape);
    const bool is_aligned = reinterpret_cast<uintptr_t>(output.data()) % kAlignment == 0;
    if (output.dtype() != dtype || output.storage_bytes() != bytes || !is_aligned) continue;
    const auto storage = std::make_shared<const Storage>(*storage_of(output));
    outputs[i].lent = storage;
    return storage;
  }
  return nullptr;
} catch (const std::runtime_error&) {
  // If memory is short, the op says for what. Any other cause comes up again in `fill`.
  return nullptr;
}

void Outputs::fill(Tensors results) {
  if (results.size() != outputs_.size()) {
    fail("the node has ", outputs_.size(), " outputs, but the op gave ", results.size());
  }
  std::vector<bool> is_in_place(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    Tensor& result = results[i];
    const Shape shape = result.shape();
    if (outputs_[i].shape && outputs_[i].shape != shape) {
      fail("the node says that output ", i, " has shape ", *outputs_[i].shape, ", but it has ",
           shape);
    }
    const Tensor& output = tensor_of(i, shape);
    if (output.dtype() != result.dtype()) {
      fail("the file says that output ", i, " is ", output.dtype(), ", but it is ", result.dtype());
    }
    is_in_place[i] = result.data() == output.data() && result.is_contiguous();
    // It may lie in an output that is about to be overwritten.
    if (is_in_place[i] || storage_of(result)->owner) continue;
    Tensor moved = own_tensor(shape, result.dtype());
    moved.copy_at_once(result);
    result = std::move(moved);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if (!is_in_place[i]) outputs_[i].tensor->copy_at_once(results[i]);
  }
}

}  // namespace opwheel::onnxruntime
