// The structure of a sparse matrix, without its values.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/common/portable.h"

namespace opwheel::kernels {

// Whether the sorted pointers run from 0 to `count`.
bool pointers_span(const int64_t* ptr, int64_t groups, int64_t count);

// The first entry whose column is not above the one before it in its row, or -1.
int64_t first_unsorted_entry(const int64_t* rowptr, int64_t rows, const int64_t* col,
                             int64_t entries);

struct Diagonal {
  int64_t first_row;
  int64_t offset;  // column minus row
  int64_t length;

  // How many of its entries come before this place, in row-major order.
  OPWHEEL_PORTABLE int64_t entries_before(int64_t row, int64_t column) const {
    const bool right_of_it = column - row > offset;
    return std::min(std::max<int64_t>(row - first_row + right_of_it, 0), length);
  }

  // If this never falls from one entry to the next, the mask is that of the sorted entries.
  OPWHEEL_PORTABLE int64_t progress(int64_t row, int64_t column) const {
    return 2 * entries_before(row, column) + (column - row == offset);
  }
};

Diagonal diagonal_of(int64_t rows, int64_t columns, int64_t offset);

// Merges the row-major entries with the diagonal, and sets `mask`, of count + diagonal.length,
// where an entry off the diagonal lands. Returns the first entry that is out of order, or -1.
int64_t mark_off_diagonal(const int64_t* row, const int64_t* col, int64_t count,
                          const Diagonal& diagonal, bool* mask);

}  // namespace opwheel::kernels
