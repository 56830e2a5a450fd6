#include "binding/onnxruntime/threads.h"

#include <algorithm>
#include <thread>

namespace opwheel::onnxruntime {
namespace {

thread_local PoolScope* current_scope = nullptr;

struct Job {
  void (*work)(void*);
  void* context;
  std::atomic<int>& most_seen;
  std::atomic<int> working{0};
};

void run_task(void* erased, size_t) {
  Job& job = *static_cast<Job*>(erased);
  const int working = ++job.working;
  int most = job.most_seen.load();
  while (most < working && !job.most_seen.compare_exchange_weak(most, working)) continue;
  job.work(job.context);
  --job.working;
}

}  // namespace

PoolScope::PoolScope(Api api, const OrtKernelContext* context, std::atomic<int>& most_seen)
    : api_(api), context_(context), most_seen_(most_seen), size_(most_seen) {
  current_scope = this;
}

PoolScope::~PoolScope() { current_scope = nullptr; }

void PoolScope::run(int workers, void (*work)(void*), void* context) {
  // The runtime's loops do not nest.
  if (is_running_) return work(context);
  static const int cores = static_cast<int>(std::thread::hardware_concurrency());
  // A task that comes too late finds no work, and costs next to nothing.
  const size_t tasks = workers < size_ ? workers : std::max(workers, cores);
  Job job{work, context, most_seen_};
  is_running_ = true;
  OrtStatus* const status = api_.KernelContext_ParallelFor(context_, run_task, tasks, 0, &job);
  is_running_ = false;
  api_.check(status);
}

// The pool's own threads have no scope, and so do their work alone.
kernels::ThreadPool PoolScope::pool() {
  return {[] { return current_scope ? current_scope->size_ : 1; },
          [](int workers, void (*work)(void*), void* context) {
            current_scope->run(workers, work, context);
          },
          true};
}

}  // namespace opwheel::onnxruntime
