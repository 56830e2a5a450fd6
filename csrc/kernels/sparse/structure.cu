#include "kernels/common/indices.cuh"
#include "kernels/cuda/check.cuh"
#include "kernels/sparse/structure.h"

namespace opwheel::kernels::cuda {
namespace {

__global__ void compare_ends(const int64_t* ptr, int64_t groups, int64_t count, int* failed) {
  if (ptr[0] != 0 || ptr[groups] != count) *failed = 1;
}

// Here and below, `from_end` receives how far before the end the first misplaced entry lies.
__global__ void compare_columns(const int64_t* rowptr, int64_t rows, const int64_t* col,
                                int64_t count, int* failed, unsigned long long* from_end) {
  for (const int64_t i : each_thread(count)) {
    if (i == 0 || col[i] > col[i - 1]) continue;
    const int64_t row = group_of(rowptr, rows, i);
    if (row < 0 || rowptr[row] == i) continue;
    *failed = 1;
    atomicMax(from_end, static_cast<unsigned long long>(count - i));
  }
}

__global__ void mark_entries(const int64_t* row, const int64_t* col, int64_t count,
                             Diagonal diagonal, bool* mask, int* failed,
                             unsigned long long* from_end) {
  for (const int64_t i : each_thread(count)) {
    const int64_t before = diagonal.entries_before(row[i], col[i]);
    if (i > 0 && diagonal.progress(row[i], col[i]) < diagonal.progress(row[i - 1], col[i - 1])) {
      *failed = 1;
      atomicMax(from_end, static_cast<unsigned long long>(count - i));
    }
    if (col[i] - row[i] != diagonal.offset) mask[i + before] = true;
  }
}

}  // namespace

bool pointers_span(const int64_t* ptr, int64_t groups, int64_t count) {
  const Check check;
  launch_blocks(compare_ends, 1, 1, ptr, groups, count, check.failed());
  return check.passed();
}
OPWHEEL_CUDA_TWIN(pointers_span);

int64_t first_unsorted_entry(const int64_t* rowptr, int64_t rows, const int64_t* col,
                             int64_t entries) {
  const Check check;
  const Scratch<unsigned long long> from_end(1);
  fill_zero(from_end.get(), sizeof(unsigned long long));
  launch_threads(compare_columns, entries, rowptr, rows, col, entries, check.failed(),
                 from_end.get());
  return check.passed() ? -1 : entries - static_cast<int64_t>(read(from_end.get()));
}
OPWHEEL_CUDA_TWIN(first_unsorted_entry);

int64_t mark_off_diagonal(const int64_t* row, const int64_t* col, int64_t count,
                          const Diagonal& diagonal, bool* mask) {
  const Check check;
  const Scratch<unsigned long long> from_end(1);
  fill_zero(from_end.get(), sizeof(unsigned long long));
  fill_zero(mask, count + diagonal.length);
  launch_threads(mark_entries, count, row, col, count, diagonal, mask, check.failed(),
                 from_end.get());
  return check.passed() ? -1 : count - static_cast<int64_t>(read(from_end.get()));
}
OPWHEEL_CUDA_TWIN(mark_off_diagonal);

}  // namespace opwheel::kernels::cuda
