// What differs between the bindings, apart from Tensor. The one for onnxruntime leaves out what
// only the C API calls.
#pragma once

#include "binding/operator.h"
#include "kernels/common/parallel.h"

namespace opwheel::binding {

// Throws, saying why, if this library must not touch the libtorch that is loaded.
void require_fitting_torch();

kernels::ThreadPool host_threads();

// Both return false, and change nothing, if the name is taken. The operator must live for ever.
// An op has a kernel of its own; an alias only calls ops, and gets its gradients from them.
bool define_op(const Operator& op);
bool define_alias(const Operator& alias);

// Those whose names are free. The stable ABI has no classes, so that binding defines none.
void define_torchtext_classes();

// Note [No gradient is dropped]
// The stable ABI cannot record a gradient, and torch would pass over the op in a backward pass. So
// that binding refuses a call that needs one, in `call` and in an Autograd kernel, which the Python
// shim replaces with a real one.
bool is_pinned();

// For aliases and the C API: runs an op, and records its gradient or refuses to.
Values call(const Operator& op, Values& arguments);

// Whether grad mode is on, and the tensor requires a gradient.
bool wants_gradient(const Tensor& tensor);

constexpr int64_t kSeedLimit = INT64_MAX;
// An int64 scalar in [0, kSeedLimit), as torch.randint would draw it.
Tensor new_seed();

// Its values as they read: a view can stand for the negative or the conjugate of its memory. The
// dispatcher resolves that for an op, but the C API does not always pass through it.
Tensor resolved(Tensor tensor);

// A copy if autograd might keep the tensor for later, else the tensor itself.
Tensor copy_if_recording(const Tensor& tensor);

}  // namespace opwheel::binding
