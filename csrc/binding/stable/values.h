// Between our values and those on the stable ABI's stack, which own what they point to.
#pragma once

#include <cstring>

#include "binding/operator.h"
#include "binding/stable/status.h"

namespace opwheel::binding {

// A StableIValue holds a scalar or a handle in its low bytes.
template <class To, class From>
To reinterpret(From from) {
  To to{};
  std::memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

Value take_argument(StableIValue boxed, const Argument& declared);
StableIValue give_result(Value& result, const Argument& declared);

}  // namespace opwheel::binding
