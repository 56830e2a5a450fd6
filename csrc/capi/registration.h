// What happens when the library is loaded.
#pragma once

#include <string>
#include <string_view>

#include "capi/opwheel.h"

namespace opwheel::capi {

struct Outcome {
  opwheel_status status;
  std::string message;
};

// Registers the ops the first time, which is while the library loads.
const Outcome& registration();

// Throws, and defines nothing, if `namespaces` names one that we have no aliases for.
void define_aliases(std::string_view namespaces);

}  // namespace opwheel::capi
