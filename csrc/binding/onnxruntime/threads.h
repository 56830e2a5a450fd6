// Lends kernels the threads of the session whose node is running.
//
// Note [A pool of unknown size]
// The runtime runs tasks on its pool, but does not tell how large that is. So a node counts how
// many threads have worked for it at once, and a kernel that wants that many gets all. The count
// decides only how work is cut, on which no result depends.
#pragma once

#include <atomic>

#include "binding/onnxruntime/api.h"
#include "kernels/common/parallel.h"

namespace opwheel::onnxruntime {

// While it lives, this thread's kernels run on the context's pool.
class PoolScope {
 public:
  // With fewer, no kernel would ever ask the pool.
  static constexpr int kFewestThreads = 2;

  PoolScope(Api api, const OrtKernelContext* context, std::atomic<int>& most_seen);
  PoolScope(const PoolScope&) = delete;
  ~PoolScope();

  static kernels::ThreadPool pool();

 private:
  void run(int workers, void (*work)(void*), void* context);

  const Api api_;
  const OrtKernelContext* const context_;
  std::atomic<int>& most_seen_;
  // A kernel may ask twice, and needs the same answer.
  const int size_;
  bool is_running_ = false;
};

}  // namespace opwheel::onnxruntime
