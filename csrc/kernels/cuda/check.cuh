// Note [Checks on CUDA]
// Values are checked by a kernel, before any kernel that relies on them. The host then waits for
// the verdict, so that bad input is an ordinary exception. Only then does the op copy the tensor to
// the host, to say what is wrong with it.
//
// A call that defers its checks does not wait. A failed check then ends in a device-side assertion,
// as torch's own do, and the kernels behind it on the stream never run.
#pragma once

#include <optional>

#include "kernels/cuda/memory.cuh"
#include "kernels/cuda/reply.cuh"

namespace opwheel::kernels::cuda {

class Check {
 public:
  Check();

  // Any thread that finds a fault sets this to 1.
  int* failed() const { return reply_ ? reply_->as<int>() : on_device_.get(); }
  // Always true in a call that defers its checks.
  bool passed() const;

 private:
  std::optional<Reply> reply_;
  Scratch<int> on_device_;  // in a call that defers its checks
};

}  // namespace opwheel::kernels::cuda
