// The structure of a sparse matrix, without its values.
#pragma once

#include <cstdint>

namespace opwheel::kernels {

struct Diagonal {
  int64_t first_row;
  int64_t offset;  // column minus row
  int64_t length;
};

Diagonal diagonal_of(int64_t rows, int64_t columns, int64_t offset);

// Merges the row-major entries with the diagonal, and sets `mask`, of count + diagonal.length,
// where an entry off the diagonal lands. Returns the first entry that is out of order, or -1.
int64_t mark_off_diagonal(const int64_t* row, const int64_t* col, int64_t count,
                          const Diagonal& diagonal, bool* mask);

}  // namespace opwheel::kernels
