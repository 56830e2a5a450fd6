// The swaps need not run in turn. Swap i leaves in place i for good what it finds at its target.
// That is the target's own number, unless an earlier swap j had the same target, and then it is
// what j found in place j; and so on, along a chain of about log(count) swaps.
#include "kernels/common/indices.cuh"
#include "kernels/points/shuffle.cuh"

namespace opwheel::kernels::cuda {
namespace {

__global__ void draw_targets(Random random, int64_t count, int64_t* targets) {
  for (const int64_t i : each_thread(count)) {
    Random own = random;
    own.skip(count - 1 - i);
    targets[i] = own.below(i + 1);
  }
}

// `ptr` and `swaps` list the swaps by target. Those with higher numbers run earlier.
__global__ void trace_swaps(const int64_t* ptr, const int64_t* swaps, int64_t count,
                            int64_t* targets_then_order) {
  for (const int64_t i : each_thread(count)) {
    int64_t place = targets_then_order[i];
    for (int64_t swap = i;;) {
      const int64_t first = ptr[place], last = ptr[place + 1];
      const int64_t earlier = first + count_below(swaps + first, last - first, swap + 1);
      if (earlier == last) break;
      place = swap = swaps[earlier];
    }
    targets_then_order[i] = place;
  }
}

}  // namespace

Scratch<int64_t> shuffled_order(int64_t count, Random random) {
  Scratch<int64_t> order(count);
  const Scratch<int64_t> ptr(count + 1), swaps(count);
  launch_threads(draw_targets, count, random, count, order.get());
  cuda::sort_by_group(order.get(), count, count, ptr.get(), swaps.get());
  launch_threads(trace_swaps, count, ptr.get(), swaps.get(), count, order.get());
  return order;
}

}  // namespace opwheel::kernels::cuda
