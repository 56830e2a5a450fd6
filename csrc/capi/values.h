// Between the C API's values and ours.
#pragma once

#include "binding/operator.h"
#include "capi/opwheel.h"

namespace opwheel::capi {

// Throws unless `given` fits. A request for a seed never does.
Value take_argument(const opwheel_value& given, const Argument& argument);

// Hands over all of them, or throws and leaves `results` untouched.
void give_results(Values& values, opwheel_value* results);

}  // namespace opwheel::capi
