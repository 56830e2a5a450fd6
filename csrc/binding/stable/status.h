#pragma once

#include <torch/csrc/stable/c/shim.h>

#include <stdexcept>

// torch's C shim reports a failure as a bare code, so name the call at least.
#define OPWHEEL_CHECKED(call)                                                    \
  do {                                                                           \
    if ((call) != AOTI_TORCH_SUCCESS) throw std::runtime_error(#call " failed"); \
  } while (false)
