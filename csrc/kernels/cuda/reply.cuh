// Memory of the host that kernels write to. For a verdict or a summary that the host waits for, it
// spares a fill and a copy, which would take longer than the kernel.
#pragma once

#include "kernels/cuda/launch.cuh"

namespace opwheel::kernels::cuda {

// Uninitialised.
class Reply {
 public:
  static constexpr int64_t kBytes = 16384;

  Reply();
  Reply(const Reply&) = delete;
  ~Reply();

  template <class T>
  T* as() const {
    return static_cast<T*>(page_);
  }

  // After the last kernel that writes, and before the host reads.
  void wait() const;

 private:
  void* page_ = nullptr;
  mutable bool has_waited_ = false;
};

}  // namespace opwheel::kernels::cuda
