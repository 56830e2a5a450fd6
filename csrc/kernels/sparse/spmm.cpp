#include "kernels/sparse/spmm.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <vector>

#include "kernels/common/careful_sum.h"
#include "kernels/common/counting_sort.h"
#include "kernels/common/memory.h"
#include "kernels/common/overflow.h"
#include "kernels/common/parallel.h"
#include "kernels/common/simd.h"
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

// False if a sum overflowed.
template <class T, class Sum>
bool add_winners(const SpmmShape& shape, const int64_t* arg, const T* value, const T* src,
                 Sum* out) {
  fill_zero(out, shape.batches * shape.columns * shape.width * sizeof(Sum));
  const auto add = [=](int64_t entry, int64_t at_product, int64_t at_dense) {
    out[at_dense] += value ? Sum{value[entry]} * src[at_product] : src[at_product];
  };
  std::atomic<bool> fits{true};
  const auto add_columns = [&](int64_t batch, int64_t first, int64_t last) {
    const auto add_rows = [&] {
      for (int64_t row = 0; row < shape.rows; ++row) {
        for_each_winner(shape, arg, out, batch, row, first, last, add);
      }
    };
    if (overflows(add_rows)) fits = false;
  };
  parallel_for_columns(shape.batches, shape.width, shape.rows, add_columns);
  return fits;
}

bool has_long_column(const SpmmShape& shape) {
  std::vector<uint8_t> entries(shape.columns);
  return std::any_of(shape.col, shape.col + shape.entries,
                     [&](int64_t column) { return ++entries[column] > kTermsPerBlock; });
}

// In float64 only where it must be, since that takes three times the memory.
template <class T>
void transpose_winners(const SpmmShape& shape, const int64_t* arg, const T* value, const T* src,
                       T* out) {
  if constexpr (std::is_same_v<T, double>) {
    add_winners(shape, arg, value, src, out);
  } else if (has_long_column(shape) || !add_winners(shape, arg, value, src, out)) {
    const auto sums = scratch<double>(shape.batches, shape.columns, shape.width);
    add_winners(shape, arg, value, src, sums.get());
    parallel_for(shape.batches * shape.columns * shape.width, 1, [&](int64_t begin, int64_t end) {
      std::copy(sums.get() + begin, sums.get() + end, out + begin);
    });
  }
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

// Writes all entries of these rows, or those that are not finite: Note [Sums of groups].
template <class T>
void sample_carefully(const SpmmShape& shape, bool mean, const SampledProduct& product, bool all,
                      int64_t first_row, int64_t last_row) {
  using Sum = CarefulSum<Wide<T>>;
  const T *left = static_cast<const T*>(product.left),
          *right = static_cast<const T*>(product.right);
  auto* const out = static_cast<Wide<T>*>(product.out);
  for (int64_t row = first_row; row < last_row; ++row) {
    const int64_t first = shape.rowptr[row], last = shape.rowptr[row + 1];
    for (int64_t entry = first; entry < last; ++entry) {
      if (!all && std::isfinite(out[entry])) continue;
      Sum sum{};
      for (int64_t batch = 0; batch < shape.batches; ++batch) {
        const T* const a = left + (batch * shape.rows + row) * shape.width;
        const T* const b = right + (batch * shape.columns + shape.col[entry]) * shape.width;
        for (int64_t k = 0; k < shape.width; ++k)
          sum = sum + Sum::of(load<1>(a + k), load<1>(b + k));
      }
      out[entry] = sum.result(last - first, mean ? Reduce::Mean : Reduce::Sum);
    }
  }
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
      shape.width <= kMostWidthTimesThreads / thread_count() &&
      transpose_by_spreading(shape, {dtype, weighting.mean, value, src, out})) {
    return;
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
      const bool is_long = shape.batches > kTermsPerBlock;
      if (!is_long && !overflows([&] { sample_rows(shape, weighting.mean, product, begin, end); }))
        return;
      visit_floating(product.dtype, [&](auto element) {
        sample_carefully<decltype(element)>(shape, weighting.mean, product, is_long, begin, end);
      });
    });
  }
  visit_wide_floating(product.dtype, [&](auto element) {
    using T = decltype(element);
    const T* left = static_cast<const T*>(product.left);
    const T* right = static_cast<const T*>(product.right);
    std::vector<double> sums(shape.entries);
    for_each_winner_by_rows(
        shape, weighting.arg, right,
        [=, sums = sums.data()](int64_t entry, int64_t at_product, int64_t at_dense) {
          sums[entry] += double{left[at_product]} * right[at_dense];
        });
    std::copy(sums.begin(), sums.end(), static_cast<T*>(product.out));
  });
}

}  // namespace opwheel::kernels
