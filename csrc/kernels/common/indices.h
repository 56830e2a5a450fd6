// Work on arrays of indices that several families share.
#pragma once

#include <cstdint>

#include "kernels/common/cpu.h"

namespace opwheel::kernels {

struct IndexSummary {
  int64_t lowest = INT64_MAX;
  int64_t highest = INT64_MIN;
  bool sorted = true;  // within each row
  // No value exceeds the one before it by more. Only CUDA looks.
  int64_t longest_step = INT64_MAX;
};

// One pass that gives all that the input checks need to know.
IndexSummary summarize(const int64_t* index, int64_t rows, int64_t length);

// ptr[g], for g in [0, groups], is how many values of the sorted `index` are below g.
void pointers_from_sorted(const int64_t* index, int64_t count, int64_t groups, int64_t* ptr);

// Writes g to index[ptr[g]], ..., index[ptr[g + 1] - 1], which are among its `count` elements.
void index_from_pointers(const int64_t* ptr, int64_t groups, int64_t count, int64_t* index);

// A stable counting sort: order[ptr[g]], ..., order[ptr[g + 1] - 1] are where `index` holds g.
void sort_by_group(const int64_t* index, int64_t count, int64_t groups, int64_t* ptr,
                   int64_t* order);

// Of positions [begin, end), each compared with the one before it, if any.
template <Isa>
IndexSummary summarize_range(const int64_t* index, int64_t begin, int64_t end);

namespace cuda {

// Whether all lie in [0, highest], and if asked are sorted within each row. In place of a summary,
// where checks are deferred: see Note [Checks on CUDA].
bool indices_fit(const int64_t* index, int64_t count, int64_t length, int64_t highest, bool sorted);

}  // namespace cuda
}  // namespace opwheel::kernels
