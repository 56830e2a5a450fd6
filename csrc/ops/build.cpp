// Ops that describe the build. Scripted upstream code can call these.
#include "ops/companion.h"
#include "ops/table.h"

namespace opwheel::ops {
namespace {

// -1 is upstream's answer for a build without CUDA.
int64_t cuda_version() { return has_cuda_kernels() ? companion().cuda_version : -1; }

}  // namespace

void add_build_ops(Table& table) {
  table.op<cuda_version>("opwheel::cuda_version() -> int");

  table.aliases({"torch_cluster::cuda_version() -> int", "torch_scatter::cuda_version() -> int",
                 "torch_sparse::cuda_version() -> int", "torch_spline_conv::cuda_version() -> int",
                 "torchvision::_cuda_version() -> int"},
                "cuda_version()");
}

}  // namespace opwheel::ops
