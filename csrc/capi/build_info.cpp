// Compiled for each library, with a header that CMake writes.
#include "build_info.h"

#include "binding/build.h"
#include "capi/opwheel.h"

#define MARKER "opwheel-build-info:"

// The shim searches the file for the marker, to learn what a library is without loading it. Being
// volatile keeps the compiler from dropping the marker.
static const char* volatile marked_info = MARKER OPWHEEL_BUILD_INFO;

const char* opwheel_build_info(void) { return marked_info + sizeof MARKER - 1; }

namespace opwheel::binding {

const char* version() { return OPWHEEL_VERSION; }

const char* flavor() { return OPWHEEL_FLAVOR; }

std::vector<CudaExtra> cuda_extras() { return {OPWHEEL_CUDA_EXTRAS}; }

}  // namespace opwheel::binding
