// Ops that describe the build. Scripted upstream code can call these.
#include "binding/binding.h"
#include "ops/companion.h"
#include "ops/table_lines.h"

namespace opwheel::ops {
namespace {

// -1 is upstream's answer for a build without CUDA.
int64_t cuda_version() { return has_cuda_kernels() ? companion().cuda_version : -1; }

constexpr void add_ops(TableLines& table) {
  table.op<cuda_version>("opwheel::cuda_version() -> int")
      .gives("version", "The CUDA version of the kernels, as in 12080, or -1 without them.");
  // The copy of the library that was loaded first answers this.
  table.op<binding::is_pinned>("opwheel::_is_pinned() -> bool");

  table.aliases({"torch_cluster::cuda_version() -> int", "torch_scatter::cuda_version() -> int",
                 "torch_sparse::cuda_version() -> int", "torch_spline_conv::cuda_version() -> int",
                 "torchvision::_cuda_version() -> int", "pyg::cuda_version() -> int"},
                "cuda_version()");
}

}  // namespace

extern constexpr OpFile build_ops = op_file<add_ops>;

}  // namespace opwheel::ops
