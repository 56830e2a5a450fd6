// All that the library for ONNX Runtime exports. It has this in place of the C API.
#include "binding/binding.h"
#include "binding/build.h"
#include "binding/onnxruntime/domain.h"
#include "binding/text.h"
#include "capi/opwheel.h"
#include "ops/table.h"

namespace opwheel {
namespace {

#define MARKER "opwheel-build-info:"

// As in capi/build_info.cpp.
const char* volatile marked_info =
    MARKER "{\"version\":\"" OPWHEEL_VERSION "\",\"flavor\":\"cpu\",\"binding\":\"onnxruntime\"}";

bool define_ops() {
  kernels::use_thread_pool(binding::host_threads());
  for (const Operator& op : ops::table().ops) {
    // The others describe the build.
    if (!op.schema.arguments.empty()) binding::define_op(op);
  }
  return true;
}

}  // namespace

const char* binding::version() { return OPWHEEL_VERSION; }

const char* binding::flavor() { return "cpu"; }

std::vector<binding::CudaExtra> binding::cuda_extras() { return {}; }

extern "C" OPWHEEL_API OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                    const onnxruntime::ApiBase* runtime) {
  const OrtApi* const table = runtime->GetApi(onnxruntime::kApiVersion);
  // Every runtime has the first version, which can report an error.
  return onnxruntime::Api(table ? table : runtime->GetApi(1)).status_of([&] {
    if (!table) {
      fail("opwheel's library ", marked_info + sizeof MARKER - 1, " needs onnxruntime 1.",
           onnxruntime::kApiVersion, " or later, but this is ", runtime->GetVersionString());
    }
    [[maybe_unused]] static const bool is_defined = define_ops();
    onnxruntime::add_domain(table, options);
  });
}

}  // namespace opwheel
