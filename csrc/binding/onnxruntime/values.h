// Between the runtime's tensors and an op's values.
#pragma once

#include "binding/onnxruntime/api.h"
#include "binding/operator.h"

namespace opwheel::onnxruntime {

// Over the runtime's memory.
Tensor tensor_over(Api api, const OrtValue* value);

// A tensor as it is, a number from one element, and a list of ints from a vector.
Value argument_from(const Argument& argument, Tensor input);

// The tensors of a list stand in its place, None is left out, and numbers become tensors.
Tensors flattened(Values results);

}  // namespace opwheel::onnxruntime
