#include "kernels/common/fork.h"

#ifdef _WIN32

bool opwheel::kernels::is_forked_child() { return false; }

void opwheel::kernels::run_on_new_threads(int, void (*work)(void*), void* context) {
  work(context);
}

#else

#include <pthread.h>

#include <utility>
#include <vector>

namespace opwheel::kernels {
namespace {

// Written only while the child has a single thread.
bool was_forked = false;
[[maybe_unused]] const int kWatching = pthread_atfork(nullptr, nullptr, [] { was_forked = true; });

}  // namespace

bool is_forked_child() { return was_forked; }

void run_on_new_threads(int workers, void (*work)(void*), void* context) {
  using Job = std::pair<void (*)(void*), void*>;
  Job job{work, context};
  const auto run_job = [](void* erased) -> void* {
    const auto* job = static_cast<Job*>(erased);
    job->first(job->second);
    return nullptr;
  };
  std::vector<pthread_t> threads(workers - 1);
  size_t started = 0;
  while (started < threads.size() && !pthread_create(&threads[started], nullptr, run_job, &job)) {
    ++started;
  }
  work(context);
  while (started > 0) pthread_join(threads[--started], nullptr);
}

}  // namespace opwheel::kernels

#endif
