#include "kernels/sparse/spmm.h"

#include <algorithm>

#include "kernels/common/counting_sort.h"
#include "kernels/common/memory.h"
#include "kernels/common/parallel.h"
#include "kernels/sparse/spread_rows.h"

namespace opwheel::kernels {
namespace {

// Calls `body(entry, at_product, at_dense)`, with flat offsets, for each element of one row of the
// product that an entry of that row won. It fetches what the next row will need of `dense`.
template <class T, class Body>
void for_each_winner(const SpmmShape& shape, const int64_t* arg, const T* dense, int64_t batch,
                     int64_t row, int64_t first_column, int64_t last_column, const Body& body) {
  constexpr int64_t kLine = 64 / sizeof(T);
  const int64_t next = shape.rowptr[row + 1], end = shape.rowptr[std::min(row + 2, shape.rows)];
  // Of more entries than a line has elements, many win none of them.
  for (int64_t entry = next; entry < end && end - next <= kLine; ++entry) {
    const T* const later = dense + (batch * shape.columns + shape.col[entry]) * shape.width;
    for (int64_t k = first_column; k < last_column; k += kLine) __builtin_prefetch(later + k);
  }
  const int64_t first = shape.rowptr[row], last = shape.rowptr[row + 1];
  const int64_t product_row = (batch * shape.rows + row) * shape.width;
  for (int64_t k = first_column; k < last_column; ++k) {
    const int64_t entry = arg[product_row + k];
    if (entry < first || entry >= last) continue;
    body(entry, product_row + k, (batch * shape.columns + shape.col[entry]) * shape.width + k);
  }
}

// A row's entries are its own, so threads can share out the rows.
template <class T, class Body>
void for_each_winner_by_rows(const SpmmShape& shape, const int64_t* arg, const T* dense,
                             const Body& body) {
  if (shape.width == 0) return;
  parallel_for(shape.rows, shape.batches * shape.width, [&](int64_t begin, int64_t end) {
    for (int64_t batch = 0; batch < shape.batches; ++batch) {
      for (int64_t row = begin; row < end; ++row) {
        for_each_winner(shape, arg, dense, batch, row, 0, shape.width, body);
      }
    }
  });
}

template <class T>
void transpose_winners(const SpmmShape& shape, const int64_t* arg, const T* value, const T* src,
                       T* out) {
  fill_zero(out, shape.batches * shape.columns * shape.width * sizeof(T));
  const auto add = [=](int64_t entry, int64_t at_product, int64_t at_dense) {
    out[at_dense] += value ? value[entry] * src[at_product] : src[at_product];
  };
  parallel_for_columns(shape.batches, shape.width, shape.rows,
                       [&](int64_t batch, int64_t first, int64_t last) {
                         for (int64_t row = 0; row < shape.rows; ++row) {
                           for_each_winner(shape, arg, out, batch, row, first, last, add);
                         }
                       });
}

// Sorts the entries by column, which makes the transposed product an ordinary one.
template <class W>
void transpose_by_sorting(const SpmmShape& shape, bool mean, const W* value,
                          const Reduction& reduction) {
  const int64_t* rowptr = shape.rowptr;
  const int64_t first = rowptr[0], count = rowptr[shape.rows] - first;
  const auto colptr = scratch<int64_t>(shape.columns + 1);
  const auto rows = scratch<int64_t>(count);
  const auto weights = value || mean ? scratch<W>(count) : nullptr;
  const auto place = [=, rows = rows.get(), weights = weights.get()](int64_t i, int64_t end,
                                                                     const auto& places) {
    int64_t row = std::upper_bound(rowptr, rowptr + shape.rows, first + i) - rowptr - 1;
    for (; i < end; ++row) {
      const W size = rowptr[row + 1] - rowptr[row];
      for (const int64_t stop = std::min(rowptr[row + 1] - first, end); i < stop; ++i) {
        const int64_t j = weights ? places.take(i, rows, weights) : places.take(i, rows);
        rows[j] = row;
        const W weight = value ? value[first + i] : 1;
        if (weights) weights[j] = mean ? weight / size : weight;
      }
    }
  };
  counting_sort(shape.col + first, count, shape.columns, colptr.get(), place);

  RowGroups layout{shape.batches, shape.rows, shape.width, shape.columns, count};
  layout.ptr = colptr.get();
  layout.rows = rows.get();
  layout.weights = weights.get();
  reduce_rows(reduction, layout);
}

}  // namespace

void spmm(const Reduction& reduction, const SpmmShape& shape, const void* value) {
  reduce_rows(reduction, rows_of_product(shape, value));
}

void spmm_of_winners(const SpmmShape& shape, const int64_t* arg, DType dtype, const void* value,
                     const void* dense, void* out) {
  fill_zero(out, shape.batches * shape.rows * shape.width * size_of(dtype));
  visit_wide_floating(dtype, [&](auto element) {
    using T = decltype(element);
    for_each_winner_by_rows(shape, arg, static_cast<const T*>(dense),
                            [=](int64_t entry, int64_t at_product, int64_t at_dense) {
                              const T weight = value ? static_cast<const T*>(value)[entry] : 1;
                              static_cast<T*>(out)[at_product] =
                                  weight * static_cast<const T*>(dense)[at_dense];
                            });
  });
}

void spmm_transposed(const SpmmShape& shape, Weighting weighting, DType dtype, const void* value,
                     const void* src, void* out) {
  if (shape.batches == 0 || shape.width == 0) return;
  // Threads share out whole cache lines of columns, so narrow rows keep few of them busy. But both
  // ways add in the same order, and so the choice may depend on the threads.
  constexpr int64_t kMostThreads = 8, kMostWidthTimesThreads = 128;
  if (!weighting.arg && dtype == wide(dtype) && thread_count() <= kMostThreads &&
      shape.width <= kMostWidthTimesThreads / thread_count()) {
    fill_zero(out, shape.batches * shape.columns * shape.width * size_of(dtype));
    const auto spread = OPWHEEL_FOR_CPU(spread_rows);
    return parallel_for_columns(
        shape.batches, shape.width, shape.entries, [&](int64_t batch, int64_t first, int64_t last) {
          spread(shape, {dtype, weighting.mean, value, src, out}, batch, first, last);
        });
  }
  visit_wide_floating(wide(dtype), [&](auto element) {
    using W = decltype(element);
    if (weighting.arg) {
      transpose_winners(shape, weighting.arg, static_cast<const W*>(value),
                        static_cast<const W*>(src), static_cast<W*>(out));
    } else {
      transpose_by_sorting(shape, weighting.mean, static_cast<const W*>(value),
                           {Reduce::Sum, dtype, src, nullptr, out, nullptr});
    }
  });
}

void spmm_sampled(const SpmmShape& shape, Weighting weighting, const SampledProduct& product) {
  fill_zero(product.out, shape.entries * size_of(wide(product.dtype)));
  if (shape.rows == 0 || shape.width == 0) return;
  if (!weighting.arg) {
    const auto sample_rows = OPWHEEL_FOR_CPU(sample_row_range);
    const int64_t row_cost = (shape.entries / shape.rows + 1) * shape.batches * shape.width;
    return parallel_for(shape.rows, row_cost, [&](int64_t begin, int64_t end) {
      sample_rows(shape, weighting.mean, product, begin, end);
    });
  }
  visit_wide_floating(product.dtype, [&](auto element) {
    using T = decltype(element);
    const T* left = static_cast<const T*>(product.left);
    const T* right = static_cast<const T*>(product.right);
    T* out = static_cast<T*>(product.out);
    for_each_winner_by_rows(shape, weighting.arg, right,
                            [=](int64_t entry, int64_t at_product, int64_t at_dense) {
                              out[entry] += left[at_product] * right[at_dense];
                            });
  });
}

}  // namespace opwheel::kernels
