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

Check::Check() : on_device_(call().defers_checks ? 1 : 0) {
  if (call().defers_checks) {
    fill_zero(failed(), sizeof(int));
  } else {
    *reply_.emplace().as<int>() = 0;
  }
}

bool Check::passed() const {
  if (reply_) {
    reply_->wait();
    return !*failed();
  }
  launch_blocks(assert_passed, 1, 1, failed());
  return true;
}

}  // namespace opwheel::kernels::cuda
