// Our domain of operators, which holds each op that binding::define_op was given.
#pragma once

#include "binding/onnxruntime/api.h"

namespace opwheel::onnxruntime {

void add_domain(const OrtApi* table, OrtSessionOptions* options);

}  // namespace opwheel::onnxruntime
