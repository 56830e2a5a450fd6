#pragma once

#include <string>

namespace opwheel::capi {

// The op table as JSON. python/opwheel/_base/op_table.py reads it.
std::string describe_table();

}  // namespace opwheel::capi
