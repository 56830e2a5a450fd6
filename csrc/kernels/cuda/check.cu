#include "kernels/cuda/check.cuh"

// The assertion is the check, so release builds need it too.
#undef NDEBUG
#include <cassert>

namespace opwheel::kernels::cuda {
namespace {

__global__ void assert_passed(const int* failed) {
  assert(!*failed && "opwheel: bad input. Run with OPWHEEL_CUDA_CHECKS=wait to see what it is");
}

}  // namespace

Check::Check() : failed_(1) { fill_zero(failed(), sizeof(int)); }

bool Check::passed() const {
  if (!call().defers_checks) return !read(failed());
  launch_blocks(assert_passed, 1, 1, failed());
  return true;
}

}  // namespace opwheel::kernels::cuda
