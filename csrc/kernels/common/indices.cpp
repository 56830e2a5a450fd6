#include "kernels/common/indices.h"

#include <algorithm>
#include <mutex>

#include "kernels/common/counting_sort.h"
#include "kernels/common/index_loop.h"
#include "kernels/common/parallel.h"

namespace opwheel::kernels {

IndexSummary summarize(const int64_t* index, int64_t rows, int64_t length) {
  const auto summarize_part = OPWHEEL_FOR_CPU(summarize_range);
  constexpr int64_t kMostWithoutLock = 4096;
  if (rows == 1 && length > 0 && length <= kMostWithoutLock)
    return summarize_part(index, 0, length);
  IndexSummary whole;
  std::mutex mutex;
  parallel_for_batches(rows, length, 0, [&](int64_t row, int64_t begin, int64_t end) {
    const IndexSummary part = summarize_part(index + row * length, begin, end);
    const std::lock_guard<std::mutex> lock(mutex);
    whole = {std::min(whole.lowest, part.lowest), std::max(whole.highest, part.highest),
             whole.sorted && part.sorted};
  });
  return whole;
}

void pointers_from_sorted(const int64_t* index, int64_t count, int64_t groups, int64_t* ptr) {
  // Marks where each group ends and then fills the gaps, so that no branch depends on the data.
  ptr[0] = 0;
  parallel_for(groups, count / (groups + 1), [&](int64_t begin, int64_t end) {
    const int64_t first = std::lower_bound(index, index + count, begin) - index;
    const int64_t last = std::lower_bound(index + first, index + count, end) - index;
    std::fill(ptr + begin + 1, ptr + end + 1, first);
    for_each_index(index, first, last, [ptr](int64_t i, int64_t group) { ptr[group + 1] = i + 1; });
    int64_t reached = first;
    for (int64_t group = begin; group < end; ++group) {
      ptr[group + 1] = reached = std::max(reached, ptr[group + 1]);
    }
  });
}

void index_from_pointers(const int64_t* ptr, int64_t groups, int64_t count, int64_t* index) {
  parallel_for(groups, count / (groups + 1), [&](int64_t begin, int64_t end) {
    // Whole blocks spare short groups a mispredicted loop; later groups overwrite the excess.
    constexpr int64_t kBlock = 8;
    const int64_t limit = ptr[end];
    for (int64_t group = begin; group < end; ++group) {
      int64_t i = ptr[group];
      const int64_t last = ptr[group + 1];
      for (; i < last && i + kBlock <= limit; i += kBlock) std::fill_n(index + i, kBlock, group);
      for (; i < last; ++i) index[i] = group;
    }
  });
}

void sort_by_group(const int64_t* index, int64_t count, int64_t groups, int64_t* ptr,
                   int64_t* order) {
  counting_sort(index, count, groups, ptr, [=](int64_t begin, int64_t end, const auto& places) {
    for (int64_t i = begin; i < end; ++i) order[places.take(i, order)] = i;
  });
}

}  // namespace opwheel::kernels
