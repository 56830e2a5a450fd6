// Gets an op's results into a node's outputs.
//
// Note [Results in place]
// The runtime allocates each output itself, once, and must be told its final shape. An op allocates
// results as it does scratch, and cannot tell them apart. So where the node says which shape an
// output will have, an allocation of that shape and dtype gets the output's memory. If that was
// scratch after all, or the shape is not known, the result is copied.
#pragma once

#include "binding/onnxruntime/api.h"
#include "binding/onnxruntime/memory.h"
#include "binding/operator.h"

namespace opwheel::onnxruntime {

// While it lives, it lends to this thread's allocations.
class Outputs {
 public:
  // With an item for each output.
  Outputs(Api api, OrtKernelContext* context, const std::vector<std::optional<Shape>>& shapes);
  Outputs(const Outputs&) = delete;
  ~Outputs();

  // Null if no output fits, or each that does is lent.
  static std::shared_ptr<const Storage> lend(const Shape& shape, DType dtype, int64_t bytes);

  void fill(Tensors results);

 private:
  struct Output {
    std::optional<Shape> shape;
    OptionalTensor tensor{};
    std::weak_ptr<const Storage> lent{};
  };

  const Tensor& tensor_of(size_t position, const Shape& shape);

  const Api api_;
  OrtKernelContext* const context_;
  std::vector<Output> outputs_;
};

}  // namespace opwheel::onnxruntime
