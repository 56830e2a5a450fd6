#include "ops/companion.h"

#include "binding/build.h"
#include "binding/device.h"
#include "binding/symbols.h"
#include "binding/text.h"

namespace opwheel::ops {

bool has_cuda_kernels() { return std::string_view(binding::flavor()) != "cpu"; }

void fail_without_cuda_kernels(std::string_view name) {
  const int major = binding::torch_cuda_major();
  std::string extras;
  for (const binding::CudaExtra& extra : binding::cuda_extras()) {
    if (major != 0 && extra.cuda_major != major) continue;
    extras += text(extras.empty() ? "" : ", or ", "opwheel[", extra.name, "] for CUDA ",
                   extra.cuda_major);
  }
  fail(name, " is on cuda, but this library has CPU kernels only. ",
       extras.empty() ? "No CUDA flavor of opwheel serves this torch"
                      : text("Install the extra ", extras,
                             ". In Java and .NET, add the package of that flavor"));
}

const kernels::cuda::Companion& companion() {
  static const kernels::cuda::Companion* const loaded = [] {
    const std::string stem = text("opwheel_", binding::flavor(), "_kernels");
    using Getter = const kernels::cuda::Companion* (*)();
    const auto* found =
        reinterpret_cast<Getter>(binding::find_beside(stem.c_str(), "opwheel_cuda_kernels"))();
    if (std::string_view(found->version) == binding::version()) return found;
    fail("lib", stem, " is from opwheel ", found->version, ", but the library beside it is from ",
         binding::version());
  }();
  return *loaded;
}

}  // namespace opwheel::ops
