// Writes out the terms of the product, sorts them by place, and adds those of each place. The sort
// is stable and one thread makes each sum, so the same terms cancel as on the CPU.
//
// There can be far more terms than entries, so the rows go in batches.
#include <algorithm>
#include <cstring>
#include <vector>

#include "kernels/common/careful_sum.h"
#include "kernels/common/indices.cuh"
#include "kernels/cuda/sort.cuh"
#include "kernels/sparse/entries.cuh"
#include "kernels/sparse/spspmm.h"

namespace opwheel::kernels::cuda {
namespace {

// A batch may always have this many terms, and else as many as the three matrices have entries.
constexpr int64_t kTermsOfSmallBatch = 1 << 18;

// The sort carries int64.
template <class T>
__device__ int64_t to_bits(T value) {
  int64_t bits = 0;
  memcpy(&bits, &value, sizeof value);
  return bits;
}

template <class T>
__device__ T from_bits(int64_t bits) {
  T value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

// Entry i of `a` makes the terms [term_ptr[i], term_ptr[i + 1]).
struct Product {
  Csr a, b;
  const int64_t *row_of, *term_ptr;
  int column_bits;  // a term's key is its row within the batch, and then its column

  __device__ int64_t terms_before(int64_t row) const { return term_ptr[a.rowptr[row]]; }
};

struct Batch {
  int64_t first_row, rows, terms;
};

__global__ void count_terms(Csr a, Csr b, const int64_t* row_of, int64_t* counts) {
  for (const int64_t i : each_thread(a.entries)) {
    counts[i] = row_of[i] < 0 ? 0 : b.rowptr[a.col[i] + 1] - b.rowptr[a.col[i]];
  }
}

// At least one row, however many terms that has.
__global__ void plan_batch(Product product, int64_t first_row, int64_t most_rows,
                           int64_t most_terms, Batch* batch) {
  const int64_t first_term = product.terms_before(first_row);
  const auto terms_in = [&](int64_t rows) {
    return product.terms_before(first_row + rows) - first_term;
  };
  int64_t rows = terms_in(most_rows) <= most_terms ? most_rows : 1;
  while (rows < most_rows) {
    const int64_t middle = most_rows - (most_rows - rows) / 2;
    if (terms_in(middle) <= most_terms) {
      rows = middle;
    } else {
      most_rows = middle - 1;
    }
  }
  *batch = {first_row, rows, terms_in(rows)};
}

template <class T>
__global__ void write_terms(Product product, Batch batch, uint64_t* keys, int64_t* values) {
  const Csr &a = product.a, &b = product.b;
  const int64_t first = a.rowptr[batch.first_row], last = a.rowptr[batch.first_row + batch.rows];
  for (const int64_t at : each_thread(batch.terms)) {
    const int64_t term = product.term_ptr[first] + at;
    const int64_t i = first + group_of(product.term_ptr + first, last - first, term);
    const int64_t j = b.rowptr[a.col[i]] + (term - product.term_ptr[i]);
    keys[at] = (product.row_of[i] - batch.first_row) << product.column_bits | b.col[j];
    values[at] = to_bits(Total<T>{value_at<T>(a, i)} * value_at<T>(b, j));
  }
}

// Where the keys that equal keys[first] end. Most are few, so this looks near first.
__device__ int64_t end_of_place(const int64_t* keys, int64_t count, int64_t first) {
  int64_t step = 1;
  while (first + step < count && keys[first + step] == keys[first]) step *= 2;
  const int64_t unknown = first + step / 2 + 1, limit = std::min(first + step, count);
  return unknown + count_below(keys + unknown, limit - unknown, keys[first] + 1);
}

// The first term of each place receives the sum, and is kept unless that is 0.
template <class T>
__global__ void add_terms(const int64_t* keys, const int64_t* __restrict__ values, int64_t count,
                          int64_t* sums, int64_t* is_kept) {
  for (const int64_t first : each_thread(count)) {
    Total<T> sum = 0;
    if (first == 0 || keys[first - 1] != keys[first]) {
      const int64_t last = end_of_place(keys, count, first);
      OPWHEEL_CUDA_UNROLL_4
      for (int64_t term = first; term < last; ++term) sum += from_bits<Total<T>>(values[term]);
      sums[first] = to_bits(static_cast<T>(sum));
    }
    is_kept[first] = static_cast<T>(sum) != 0;
  }
}

template <class T>
__global__ void keep_sums(const int64_t* keys, const int64_t* sums, const int64_t* kept_before,
                          int64_t count, int column_bits, int64_t* col, T* value) {
  for (const int64_t term : each_thread(count)) {
    const int64_t entry = kept_before[term];
    if (kept_before[term + 1] == entry) continue;
    col[entry] = keys[term] & ((int64_t{1} << column_bits) - 1);
    value[entry] = from_bits<T>(sums[term]);
  }
}

// The sort leaves each row's terms where they were as a whole.
__global__ void end_rows(Product product, Batch batch, const int64_t* kept_before,
                         int64_t earlier_entries, int64_t* rowptr) {
  for (const int64_t i : each_thread(batch.rows)) {
    const int64_t next = batch.first_row + i + 1;
    const int64_t terms = product.terms_before(next) - product.terms_before(batch.first_row);
    rowptr[next] = earlier_entries + kept_before[terms];
  }
}

template <class T>
struct BatchEntries {
  int64_t count;
  Scratch<int64_t> col;
  Scratch<T> value;
};

template <class T>
BatchEntries<T> multiply_batch(const Product& product, const Batch& batch, int64_t earlier_entries,
                               int64_t* rowptr) {
  const int64_t terms = batch.terms;
  const Scratch<int64_t> keys(terms + 1), values(terms), sorted_keys(terms), sorted_values(terms);
  const auto as_keys = [](const Scratch<int64_t>& block) {
    return reinterpret_cast<uint64_t*>(block.get());
  };
  launch_threads(write_terms<T>, terms, product, batch, as_keys(keys), values.get());
  stable_sort(as_keys(keys), values.get(), terms, bits_below(batch.rows) + product.column_bits,
              {as_keys(sorted_keys), sorted_values.get()});

  int64_t *const sums = values.get(), *const kept = keys.get();
  launch_threads(add_terms<T>, terms, sorted_keys.get(), sorted_values.get(), terms, sums, kept);
  prefix_sums(kept, terms, kept);
  launch_threads(end_rows, batch.rows, product, batch, kept, earlier_entries, rowptr);
  const int64_t count = read(kept + terms);
  BatchEntries<T> entries{count, Scratch<int64_t>(count), Scratch<T>(count)};
  launch_threads(keep_sums<T>, terms, sorted_keys.get(), sums, kept, terms, product.column_bits,
                 entries.col.get(), entries.value.get());
  return entries;
}

template <class T>
void multiply(const Product& product, int64_t* rowptr, const EntryAllocator& allocator) {
  // Keys stay below 2^62, so they compare as int64 too.
  const int64_t most_rows = int64_t{1} << (62 - product.column_bits);
  const Scratch<Batch> planned(1);
  std::vector<BatchEntries<T>> parts;
  int64_t entries = 0;
  fill_zero(rowptr, sizeof *rowptr);
  for (int64_t row = 0; row < product.a.rows;) {
    launch_blocks(plan_batch, 1, 1, product, row, std::min(most_rows, product.a.rows - row),
                  std::max(kTermsOfSmallBatch, product.a.entries + product.b.entries + entries),
                  planned.get());
    const Batch batch = read(planned.get());
    parts.push_back(multiply_batch<T>(product, batch, entries, rowptr));
    entries += parts.back().count;
    row += batch.rows;
  }

  const CsrEntries out = allocator.allocate(allocator.context, entries);
  if (!out.col) return;
  int64_t first = 0;
  for (const BatchEntries<T>& part : parts) {
    copy_on_device(part.col.get(), part.count * sizeof(int64_t), out.col + first);
    if (out.value) {
      copy_on_device(part.value.get(), part.count * sizeof(T), static_cast<T*>(out.value) + first);
    }
    first += part.count;
  }
}

}  // namespace

void spspmm(DType dtype, const Csr& a, const Csr& b, int64_t columns, int64_t* rowptr,
            const EntryAllocator& allocator) {
  const Scratch<int64_t> row_of = rows_of_entries(a.rowptr, a.rows, a.entries);
  const Scratch<int64_t> term_ptr(a.entries + 1);
  launch_threads(count_terms, a.entries, a, b, row_of.get(), term_ptr.get());
  prefix_sums(term_ptr.get(), a.entries, term_ptr.get());
  visit_wide(dtype, [&](auto element) {
    multiply<decltype(element)>({a, b, row_of.get(), term_ptr.get(), bits_below(columns)}, rowptr,
                                allocator);
  });
}
OPWHEEL_CUDA_TWIN(spspmm);

}  // namespace opwheel::kernels::cuda
