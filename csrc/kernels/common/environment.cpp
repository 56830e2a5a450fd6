#include "kernels/common/environment.h"

#ifdef _WIN32
#include <windows.h>

#include <string>

namespace opwheel::kernels {

// getenv reads the C runtime's copy, which misses what .NET or another C runtime has set since.
const char* environment_variable(const char* name) {
  thread_local std::string value;
  for (DWORD size = 0;; value.resize(size)) {
    size = GetEnvironmentVariableA(name, value.data(), static_cast<DWORD>(value.size()));
    if (size == 0) return nullptr;
    if (size < value.size()) return value.c_str();
  }
}

}  // namespace opwheel::kernels
#endif
