#include "kernels/common/parallel.h"

#include <algorithm>
#include <atomic>
#include <exception>

#include "kernels/common/fork.h"

namespace opwheel::kernels {
namespace {

// Waking a thread costs about as much as touching this many elements.
constexpr double kWorkPerThread = 16384;
// And starting one, as this many.
constexpr double kWorkPerNewThread = 16 * kWorkPerThread;
// Several pieces a thread even out skewed work, such as power-law degrees.
constexpr int64_t kPiecesPerThread = 8;

ThreadPool thread_pool{nullptr, nullptr};

struct Job {
  RangeFunction function;
  const void* context;
  int64_t count;
  int64_t piece;
  int workers;
  std::atomic<int64_t> next{0};
  std::atomic<bool> failed{false};
  std::exception_ptr error{};
};

// Exceptions stop here, since torch's C shim would drop their text.
void take_pieces(void* context) {
  Job& job = *static_cast<Job*>(context);
  try {
    while (!job.failed.load(std::memory_order_relaxed)) {
      // The last pieces are smaller, so that the threads end together.
      const int64_t left = job.count - job.next.load(std::memory_order_relaxed);
      const int64_t piece = std::clamp(left / (2 * job.workers), (job.piece + 3) / 4, job.piece);
      const int64_t begin = job.next.fetch_add(piece, std::memory_order_relaxed);
      if (begin >= job.count) return;
      job.function(job.context, begin, std::min(begin + piece, job.count));
    }
  } catch (...) {
    if (!job.failed.exchange(true)) job.error = std::current_exception();
  }
}

}  // namespace

void use_thread_pool(ThreadPool pool) { thread_pool = pool; }

int thread_count() { return thread_pool.size ? thread_pool.size() : 1; }

void run_ranges(int64_t count, int64_t item_cost, RangeFunction function, const void* context) {
  if (count <= 0) return;
  const bool is_child = is_forked_child() && !thread_pool.works_in_forked_child;
  const double work_per_thread = is_child ? kWorkPerNewThread : kWorkPerThread;
  const double useful = std::min<double>(count, count * (item_cost + 1.0) / work_per_thread);
  const int workers = useful < 2 ? 1 : static_cast<int>(std::min<double>(useful, thread_count()));
  if (workers == 1) return function(context, 0, count);

  Job job{function, context, count, std::max<int64_t>(count / (workers * kPiecesPerThread), 1),
          workers};
  (is_child ? run_on_new_threads : thread_pool.run)(workers, take_pieces, &job);
  if (job.error) std::rethrow_exception(job.error);
}

}  // namespace opwheel::kernels
