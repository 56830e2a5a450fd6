// A stable counting sort, whose caller moves the items.
#pragma once

#include <algorithm>
#include <utility>

#include "kernels/common/index_loop.h"
#include "kernels/common/memory.h"
#include "kernels/common/parallel.h"

namespace opwheel::kernels {

// Where the items of one part of the input go.
template <class Counter>
struct SortedPlaces {
  const int64_t* index;
  int64_t end;
  Counter* next;  // by group

  // About where an item that comes soon after i will go.
  int64_t later(int64_t i) const {
    constexpr int64_t kAhead = 16;
    return next[index[std::min(i + kAhead, end - 1)]];
  }

  // For each i of the part in turn. It fetches the later places of the arrays that are named.
  template <class... T>
  int64_t take(int64_t i, const T*... destinations) const {
    const int64_t place = later(i);
    (__builtin_prefetch(destinations + place, 1), ...);
    return next[index[i]]++;
  }
};

// Each part counts into a table of its own, so the parts can be placed at once and still keep
// their order.
template <class Counter, class Place>
void sort_in_parts(const int64_t* index, int64_t count, int64_t groups, int64_t parts, int64_t* ptr,
                   const Place& place) {
  const auto tables = scratch<Counter>(parts, groups);
  const auto for_each_part = [&](const auto& body) {
    parallel_for(parts, count / parts, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) {
        body(tables.get() + part * groups, count * part / parts, count * (part + 1) / parts);
      }
    });
  };

  for_each_part([=](Counter* table, int64_t begin, int64_t end) {
    std::fill_n(table, groups, 0);
    for_each_index(index, begin, end, [table](int64_t, int64_t group) { ++table[group]; });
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
    place(begin, end, SortedPlaces<Counter>{index, end, table});
  });
}

// Group g gets the places from ptr[g] up to ptr[g + 1]. Calls `place(begin, end, places)` for parts
// of [0, count).
template <class Place>
void counting_sort(const int64_t* index, int64_t count, int64_t groups, int64_t* ptr,
                   const Place& place) {
  // The tables together stay smaller than the input.
  constexpr int64_t kSmallestPart = 32768;
  const int64_t parts =
      std::clamp<int64_t>(count / std::max(groups, kSmallestPart), 1, thread_count());
  if (count <= UINT32_MAX) return sort_in_parts<uint32_t>(index, count, groups, parts, ptr, place);
  sort_in_parts<int64_t>(index, count, groups, parts, ptr, place);
}

}  // namespace opwheel::kernels
