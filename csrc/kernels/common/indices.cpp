#include "kernels/common/indices.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "kernels/common/memory.h"
#include "kernels/common/parallel.h"

namespace opwheel::kernels {
namespace {

// Each part of the input counts into a table of its own, so the parts can be placed at once and
// still keep their order.
template <class Counter>
void sort_in_parts(const int64_t* index, int64_t count, int64_t groups, int64_t parts, int64_t* ptr,
                   int64_t* order) {
  const auto tables = scratch<Counter>(parts, groups);
  const auto for_each_part = [&](const auto& body) {
    parallel_for(parts, count / parts, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) {
        body(tables.get() + part * groups, count * part / parts, count * (part + 1) / parts);
      }
    });
  };

  for_each_part([&](Counter* table, int64_t begin, int64_t end) {
    std::fill_n(table, groups, 0);
    for (int64_t i = begin; i < end; ++i) ++table[index[i]];
  });
  Counter placed = 0;
  for (int64_t group = 0; group < groups; ++group) {
    ptr[group] = placed;
    for (int64_t part = 0; part < parts; ++part) {
      placed += std::exchange(tables[part * groups + group], placed);
    }
  }
  ptr[groups] = placed;
  for_each_part([&](Counter* table, int64_t begin, int64_t end) {
    constexpr int64_t kAhead = 16;
    for (int64_t i = begin; i < end; ++i) {
      if (i + kAhead < end) __builtin_prefetch(order + table[index[i + kAhead]], 1);
      order[table[index[i]]++] = i;
    }
  });
}

}  // namespace

IndexSummary summarize(const int64_t* index, int64_t rows, int64_t length) {
  const auto summarize_part = OPWHEEL_FOR_CPU(summarize_range);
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
    for (int64_t i = first; i < last; ++i) ptr[index[i] + 1] = i + 1;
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
  // The tables together stay smaller than the input.
  constexpr int64_t kSmallestPart = 32768;
  const int64_t parts =
      std::clamp<int64_t>(count / std::max(groups, kSmallestPart), 1, thread_count());
  if (count <= UINT32_MAX) return sort_in_parts<uint32_t>(index, count, groups, parts, ptr, order);
  sort_in_parts<int64_t>(index, count, groups, parts, ptr, order);
}

}  // namespace opwheel::kernels
