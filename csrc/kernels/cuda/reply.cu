#include <mutex>
#include <vector>

#include "kernels/cuda/memory.cuh"
#include "kernels/cuda/reply.cuh"

namespace opwheel::kernels::cuda {
namespace {

// Freeing one would wait for the whole device. There are as many as calls have ever run at once.
struct SparePages {
  std::mutex mutex;
  std::vector<void*> pages;
};

// Never destroyed, since torch may call an op while the process exits.
SparePages& spare() {
  static auto* const all = new SparePages;
  return *all;
}

}  // namespace

Reply::Reply() {
  require_host();
  const std::lock_guard lock(spare().mutex);
  if (spare().pages.empty()) {
    check(cudaHostAlloc(&page_, kBytes, cudaHostAllocPortable | cudaHostAllocMapped));
  } else {
    page_ = spare().pages.back();
    spare().pages.pop_back();
  }
}

Reply::~Reply() {
  // After an exception, a kernel may still be about to write.
  if (!has_waited_) cudaStreamSynchronize(stream());
  const std::lock_guard lock(spare().mutex);
  spare().pages.push_back(page_);
}

void Reply::wait() const {
  has_waited_ = true;
  check(cudaStreamSynchronize(stream()));
}

}  // namespace opwheel::kernels::cuda
