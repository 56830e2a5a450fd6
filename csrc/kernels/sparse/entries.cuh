// Other ways to the entries of a CSR matrix than along its rows. The pointers may leave entries
// out, and only the device knows which.
#pragma once

#include "kernels/cuda/memory.cuh"

namespace opwheel::kernels::cuda {

// -1 for an entry that is left out.
Scratch<int64_t> rows_of_entries(const int64_t* rowptr, int64_t rows, int64_t entries);

// Column c has entry[j], which lies in row[j], for each j in [ptr[c], ptr[c + 1]), in rising order.
// The entries that are left out come after the last column.
struct EntriesByColumn {
  Scratch<int64_t> ptr, entry, row;
};
EntriesByColumn entries_by_column(const int64_t* rowptr, const int64_t* col, int64_t rows,
                                  int64_t columns, int64_t entries);

}  // namespace opwheel::kernels::cuda
