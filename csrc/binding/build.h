// What a library was built as. csrc/capi/build_info.cpp defines these for each library.
#pragma once

#include <vector>

namespace opwheel::binding {

struct CudaExtra {
  int cuda_major;
  const char* name;
};

// "cpu", "cu118" and so on.
const char* flavor();

// The CUDA flavors that have a library for this one's torch.
std::vector<CudaExtra> cuda_extras();

}  // namespace opwheel::binding
