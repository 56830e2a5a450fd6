#include "kernels/scatter/softmax.h"

#include <vector>

#include "kernels/common/indices.h"
#include "kernels/common/memory.h"
#include "kernels/common/parallel.h"
#include "kernels/common/simd.h"

namespace opwheel::kernels {
namespace {

// Copies a few groups at a time to where they lie in order and in the cache, and their results
// back.
template <class T>
void softmax_in_order(const Softmax& operands, const Segments& segments, const int64_t* order,
                      int64_t first_group, int64_t last_group) {
  constexpr int64_t kElementsInCache = 2048, kAhead = 32;
  const int64_t *const ptr = segments.ptr, width = segments.width;
  const T *const src = static_cast<const T*>(operands.src), *const grad = static_cast<const T*>(
                                                                operands.out_grad);
  T* const out = static_cast<T*>(operands.out);
  const auto run = OPWHEEL_FOR_CPU(softmax_range);
  std::vector<T> buffer;
  std::vector<int64_t> starts;
  for (int64_t begin = first_group, end = begin; begin < last_group; begin = end) {
    starts.assign(1, 0);
    while (end < last_group && starts.back() * width < kElementsInCache) {
      starts.push_back(ptr[++end] - ptr[begin]);
    }
    const int64_t first = ptr[begin], count = starts.back(), size = count * width;
    if (buffer.size() < static_cast<size_t>(3 * size)) buffer.resize(3 * size);
    T *const values = buffer.data(), *const grads = values + size, *const results = grads + size;
    for (int64_t j = 0; j < count; ++j) {
      const int64_t at = order[first + j] * width;
      const int64_t later = order[min(first + j + kAhead, segments.members - 1)] * width;
      __builtin_prefetch(src + later);
      __builtin_prefetch(out + later, 1);
      copy_row(src + at, width, values + j * width);
      if (!grad) continue;
      __builtin_prefetch(grad + later);
      copy_row(grad + at, width, grads + j * width);
    }
    for (int64_t group = 0; group < end - begin; ++group) {
      T* const alone = values + starts[group] * width;
      for (int64_t k = 0; starts[group + 1] - starts[group] == 1 && k < width; ++k) alone[k] *= 0;
    }
    run({operands.dtype, values, grad ? grads : nullptr, results},
        {{1, count, end - begin, width}, starts.data(), false}, 0, 0, end - begin);
    for (int64_t j = 0; j < count; ++j) {
      copy_row(results + j * width, width, out + order[first + j] * width);
    }
  }
}

}  // namespace

void softmax(const Softmax& operands, const Segments& segments) {
  const int64_t size = segments.batches * segments.members * segments.width;
  if (size == 0) return;
  if (segments.ptr[0] > 0 || segments.ptr[segments.groups] < segments.members) {
    fill_zero(operands.out, size * size_of(operands.dtype));
  }
  const auto run = OPWHEEL_FOR_CPU(softmax_range);
  const int64_t cost = 4 * segments.members * segments.width / (segments.groups + 1);
  parallel_for_batches(segments.batches, segments.groups, cost,
                       [&](int64_t batch, int64_t begin, int64_t end) {
                         run(operands, segments, batch, begin, end);
                       });
}

void softmax_by_index(const Softmax& operands, const GroupIndex& groups) {
  const auto ptr = scratch<int64_t>(groups.groups + 1), order = scratch<int64_t>(groups.members);
  sort_by_group(groups.index, groups.members, groups.groups, ptr.get(), order.get());
  const int64_t cost = 4 * groups.members * groups.width / (groups.groups + 1);
  parallel_for(groups.groups, cost, [&](int64_t begin, int64_t end) {
    visit_wide_floating(operands.dtype, [&](auto element) {
      softmax_in_order<decltype(element)>(operands, {groups, ptr.get(), false}, order.get(), begin,
                                          end);
    });
  });
}

}  // namespace opwheel::kernels
