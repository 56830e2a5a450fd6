// The process's environment variables.
#pragma once

#include <cstdlib>

namespace opwheel::kernels {

// Gives null if it is not set. The text lasts until this thread's next call.
#ifdef _WIN32
const char* environment_variable(const char* name);
#else
inline const char* environment_variable(const char* name) { return std::getenv(name); }
#endif

}  // namespace opwheel::kernels
