// What differs between the libraries that are linked from the same code. The build supplies it.
#pragma once

#include <vector>

namespace opwheel::binding {

const char* version();

// "cpu", "cu118", ...
const char* flavor();

struct CudaExtra {
  int cuda_major;
  const char* name;
};

// The flavors that serve the same torch as this library.
std::vector<CudaExtra> cuda_extras();

}  // namespace opwheel::binding
