#include "kernels/common/indices.cuh"
#include "kernels/sparse/entries.cuh"

namespace opwheel::kernels::cuda {
namespace {

__global__ void find_keys(const int64_t* row_of, const int64_t* col, int64_t columns,
                          int64_t entries, int64_t* keys) {
  for (const int64_t entry : each_thread(entries)) {
    keys[entry] = row_of[entry] < 0 ? columns : col[entry];
  }
}

__global__ void gather_rows(const int64_t* row_of, const int64_t* entry, int64_t entries,
                            int64_t* row) {
  for (const int64_t j : each_thread(entries)) row[j] = row_of[entry[j]];
}

}  // namespace

Scratch<int64_t> rows_of_entries(const int64_t* rowptr, int64_t rows, int64_t entries) {
  Scratch<int64_t> row_of(entries);
  cuda::index_from_pointers(rowptr, rows, entries, row_of.get());
  return row_of;
}

EntriesByColumn entries_by_column(const int64_t* rowptr, const int64_t* col, int64_t rows,
                                  int64_t columns, int64_t entries) {
  const Scratch<int64_t> row_of = rows_of_entries(rowptr, rows, entries);
  EntriesByColumn sorted{Scratch<int64_t>(columns + 2), Scratch<int64_t>(entries),
                         Scratch<int64_t>(entries)};
  int64_t* const keys = sorted.row.get();
  launch_threads(find_keys, entries, row_of.get(), col, columns, entries, keys);
  cuda::sort_by_group(keys, entries, columns + 1, sorted.ptr.get(), sorted.entry.get());
  launch_threads(gather_rows, entries, row_of.get(), sorted.entry.get(), entries, sorted.row.get());
  return sorted;
}

}  // namespace opwheel::kernels::cuda
