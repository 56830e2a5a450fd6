// Takes the place of torch's threads in the library that looks for races. ThreadSanitizer does not
// see how OpenMP hands work over, and would report every kernel.
#include <cstdint>
#include <thread>
#include <vector>

extern "C" int32_t torch_parallel_for(int64_t begin, int64_t end, int64_t,
                                      void (*work)(int64_t, int64_t, void*), void* context) {
  std::vector<std::thread> threads;
  for (int64_t i = begin; i < end; ++i) threads.emplace_back(work, i, i + 1, context);
  for (std::thread& thread : threads) thread.join();
  return 0;
}
