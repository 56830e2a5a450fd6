#include "kernels/sparse/structure.h"

#include <algorithm>
#include <mutex>

#include "kernels/common/memory.h"
#include "kernels/common/parallel.h"

namespace opwheel::kernels {

bool pointers_span(const int64_t* ptr, int64_t groups, int64_t count) {
  return ptr[0] == 0 && ptr[groups] == count;
}

int64_t first_unsorted_entry(const int64_t* rowptr, int64_t rows, const int64_t* col, int64_t) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = rowptr[row] + 1; i < rowptr[row + 1]; ++i) {
      if (col[i] <= col[i - 1]) return i;
    }
  }
  return -1;
}

Diagonal diagonal_of(int64_t rows, int64_t columns, int64_t offset) {
  offset = std::clamp(offset, -rows, columns);
  if (offset < 0) return {-offset, offset, std::min(rows + offset, columns)};
  return {0, offset, std::min(rows, columns - offset)};
}

int64_t mark_off_diagonal(const int64_t* row, const int64_t* col, int64_t count,
                          const Diagonal& diagonal, bool* mask) {
  fill_zero(mask, count + diagonal.length);
  int64_t first_misplaced = -1;
  std::mutex mutex;
  parallel_for(count, 2, [&, row, col, mask](int64_t begin, int64_t end) {
    const Diagonal own = diagonal;
    int64_t passed = begin > 0 ? own.progress(row[begin - 1], col[begin - 1]) : 0;
    for (int64_t i = begin; i < end; ++i) {
      const int64_t before = own.entries_before(row[i], col[i]);
      const int64_t progress = own.progress(row[i], col[i]);
      if (progress < passed) {
        const std::lock_guard<std::mutex> lock(mutex);
        if (first_misplaced < 0 || i < first_misplaced) first_misplaced = i;
        return;
      }
      passed = progress;
      mask[i + before] = col[i] - row[i] != own.offset;
    }
  });
  return first_misplaced;
}

}  // namespace opwheel::kernels
