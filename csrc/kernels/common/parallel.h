// Threads for kernels. They are torch's or onnxruntime's own, handed in by the binding.
#pragma once

#include <cstdint>

namespace opwheel::kernels {

struct ThreadPool {
  int (*size)();
  // Calls `work(context)` on up to `workers` threads, at least once, and waits. `work` never
  // throws.
  void (*run)(int workers, void (*work)(void*), void* context);
  // torch's waits for ever there, for threads that are gone.
  bool works_in_forked_child = false;
};

// Until this is called, kernels run on the calling thread.
void use_thread_pool(ThreadPool pool);
int thread_count();

using RangeFunction = void (*)(const void* context, int64_t begin, int64_t end);
void run_ranges(int64_t count, int64_t item_cost, RangeFunction function, const void* context);

// Calls `body(begin, end)` over pieces of [0, count). `item_cost` is about how many elements one
// item touches, which decides whether threads pay. Where the pieces are cut varies, so an item's
// result must not depend on it. The first exception is rethrown on the calling thread.
template <class Body>
void parallel_for(int64_t count, int64_t item_cost, const Body& body) {
  const RangeFunction function = [](const void* context, int64_t begin, int64_t end) {
    (*static_cast<const Body*>(context))(begin, end);
  };
  run_ranges(count, item_cost, function, &body);
}

// The same over `batches` runs of `count` items: `body(batch, begin, end)`.
template <class Body>
void parallel_for_batches(int64_t batches, int64_t count, int64_t item_cost, const Body& body) {
  parallel_for(batches * count, item_cost, [&](int64_t begin, int64_t end) {
    for (int64_t batch = begin / count, start = batch * count; start < end;
         ++batch, start += count) {
      body(batch, begin > start ? begin - start : 0, end - start < count ? end - start : count);
    }
  });
}

// For work that rows cannot share out: `body(batch, first_column, last_column)`, with as many
// blocks of columns as keep the threads busy, each a whole number of cache lines.
template <class Body>
void parallel_for_columns(int64_t batches, int64_t width, int64_t column_cost, const Body& body) {
  if (batches == 0 || width == 0) return;
  constexpr int64_t kLine = 16;
  const int64_t wanted_blocks = (thread_count() + batches - 1) / batches;
  const int64_t block = ((width + kLine - 1) / kLine + wanted_blocks - 1) / wanted_blocks * kLine;
  const int64_t cost = column_cost * (block < width ? block : width);
  parallel_for_batches(batches, (width + block - 1) / block, cost,
                       [&](int64_t batch, int64_t begin, int64_t end) {
                         body(batch, begin * block, end * block < width ? end * block : width);
                       });
}

}  // namespace opwheel::kernels
