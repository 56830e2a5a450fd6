// A node of a model, which calls one op. docs/onnx-library.md has its format.
#pragma once

#include <atomic>

#include "binding/onnxruntime/api.h"
#include "binding/onnxruntime/shape_rules.h"
#include "binding/operator.h"

namespace opwheel::onnxruntime {

// python/opwheel/onnx/_native.py has the same two.
constexpr char kDomain[] = "org.opwheel";
constexpr int kDomainVersion = 1;

class Node {
 public:
  Node(const Operator& op, Api api, const OrtKernelInfo* info);

  // Several threads may call it at once.
  OrtStatus* run(OrtKernelContext* context) noexcept;

 private:
  void read_inputs(const OrtKernelInfo* info);
  Values arguments_in(const OrtKernelContext* context) const;

  const Operator& op_;
  const Api api_;
  std::vector<int> argument_of_input_;
  Values without_inputs_;
  std::vector<ShapeRule> shape_rules_;
  std::atomic<int> most_threads_;
};

}  // namespace opwheel::onnxruntime
