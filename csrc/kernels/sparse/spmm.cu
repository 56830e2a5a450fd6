#include "kernels/common/atomic_sums.cuh"
#include "kernels/common/fold_groups.cuh"
#include "kernels/common/packed_rows.cuh"
#include "kernels/common/reduce_rows.cuh"
#include "kernels/common/sum_per_item.cuh"
#include "kernels/sparse/entries.cuh"
#include "kernels/sparse/spmm.h"

namespace opwheel::kernels::cuda {
namespace {

// Up to this many atomic additions per entry move less memory than sorting the entries does.
constexpr int64_t kMostAtomicsPerEntry = 8;

OPWHEEL_PORTABLE int64_t product_size(const SpmmShape& shape) {
  return shape.batches * shape.rows * shape.width;
}

template <class T>
__device__ T weight_of(const SpmmShape& shape, bool mean, const T* value, int64_t entry,
                       int64_t row) {
  const T weight = value ? value[entry] : 1;
  return mean ? weight / static_cast<T>(shape.rowptr[row + 1] - shape.rowptr[row]) : weight;
}

// The entry that won an element of the product, and the element of the dense operand that it took.
struct Winner {
  __device__ Winner(const SpmmShape& shape, const int64_t* arg, int64_t at_product)
      : entry(arg[at_product]) {
    const int64_t line = at_product / shape.width, batch = line / shape.rows;
    const int64_t row = line - batch * shape.rows, k = at_product - line * shape.width;
    exists = entry >= shape.rowptr[row] && entry < shape.rowptr[row + 1];
    at_dense = exists ? (batch * shape.columns + shape.col[entry]) * shape.width + k : 0;
  }

  int64_t entry, at_dense;
  bool exists;
};

template <class T>
__global__ void gather_winners(SpmmShape shape, const int64_t* arg, const T* value, const T* dense,
                               T* out) {
  for (const int64_t at : each_thread(product_size(shape))) {
    const Winner winner(shape, arg, at);
    out[at] = winner.exists ? (value ? value[winner.entry] : 1) * dense[winner.at_dense] : 0;
  }
}

template <class T>
__global__ void scatter_winners(SpmmShape shape, const int64_t* arg, const T* value, const T* src,
                                double* out) {
  for (const int64_t at : each_thread(product_size(shape))) {
    const Winner winner(shape, arg, at);
    if (!winner.exists) continue;
    atomic_add(out + winner.at_dense, (value ? value[winner.entry] : 1.0) * src[at]);
  }
}

template <class T>
__global__ void sample_winners(SpmmShape shape, const int64_t* arg, const T* left, const T* right,
                               double* out) {
  for (const int64_t at : each_thread(product_size(shape))) {
    const Winner winner(shape, arg, at);
    if (winner.exists) atomic_add(out + winner.entry, double{left[at]} * right[winner.at_dense]);
  }
}

template <class T>
__global__ void scatter_entries(SpmmShape shape, const int64_t* row_of, bool mean, const T* value,
                                const T* src, double* out) {
  for (const int64_t at : each_thread(shape.entries * shape.width)) {
    const int64_t entry = at / shape.width, k = at - entry * shape.width, row = row_of[entry];
    if (row < 0) continue;
    const double weight = weight_of(shape, mean, value, entry, row);
    for (int64_t batch = 0; batch < shape.batches; ++batch) {
      atomic_add(out + (batch * shape.columns + shape.col[entry]) * shape.width + k,
                 weight * src[(batch * shape.rows + row) * shape.width + k]);
    }
  }
}

template <class T>
void transpose_atomically(const SpmmShape& shape, Weighting weighting, const void* value,
                          const void* src, double* out) {
  if (weighting.arg) {
    return launch_threads(scatter_winners<T>, product_size(shape), shape, weighting.arg, value, src,
                          out);
  }
  const Scratch<int64_t> row_of = rows_of_entries(shape.rowptr, shape.rows, shape.entries);
  launch_threads(scatter_entries<T>, shape.entries * shape.width, shape, row_of.get(),
                 weighting.mean, value, src, out);
}

// The entries by column, each with the elements that it won. A column here is (batch, k).
template <class T>
struct WonByColumn {
  using Value = Pack<double, 1>;

  __device__ int64_t offset(int64_t height, int64_t line, int64_t column) const {
    return (column / shape.width * height + line) * shape.width + column % shape.width;
  }
  __device__ Value term(int64_t j, int64_t column) const {
    const int64_t at = offset(shape.rows, row[j], column);
    return {{arg[at] == entry[j] ? (value ? value[entry[j]] : 1.0) * src[at] : 0}};
  }
  __device__ void store(int64_t group, int64_t column, Value sum) const {
    out[offset(shape.columns, group, column)] = static_cast<T>(sum.at[0]);
  }

  SpmmShape shape;
  const int64_t *entry, *row, *arg;
  const T *value, *src;
  T* out;
};

template <class T>
__global__ void gather_weights(SpmmShape shape, const int64_t* entry, const int64_t* row, bool mean,
                               const T* value, T* weights) {
  for (const int64_t j : each_thread(shape.entries)) {
    if (row[j] >= 0) weights[j] = weight_of(shape, mean, value, entry[j], row[j]);
  }
}

// Sorts the entries by column, which makes the transposed product an ordinary one.
template <class W>
void transpose_by_sorting(const SpmmShape& shape, Weighting weighting, const W* value,
                          const Reduction& reduction) {
  const EntriesByColumn sorted =
      entries_by_column(shape.rowptr, shape.col, shape.rows, shape.columns, shape.entries);
  if (weighting.arg) {
    return fold_groups<Reduce::Sum>(
        WonByColumn<W>{shape, sorted.entry.get(), sorted.row.get(), weighting.arg, value,
                       static_cast<const W*>(reduction.src), static_cast<W*>(reduction.out)},
        {sorted.ptr.get(), shape.columns, shape.entries, shape.batches * shape.width});
  }
  const int64_t weighted = value || weighting.mean ? shape.entries : 0;
  const Scratch<W> weights(weighted);
  launch_threads(gather_weights<W>, weighted, shape, sorted.entry.get(), sorted.row.get(),
                 weighting.mean, value, weights.get());
  RowGroups layout{shape.batches, shape.rows, shape.width, shape.columns, shape.entries};
  layout.ptr = sorted.ptr.get();
  layout.rows = sorted.row.get();
  layout.weights = weights.get();
  cuda::reduce_rows(reduction, layout);
}

// The items are entries and not rows, so a hub costs no more than its share.
template <class T, int N>
struct SampledDots {
  using W = Wide<T>;

  __device__ double share(int64_t entry, int first, int step) const {
    const int64_t row = row_of[entry], column = shape.col[entry], packs = shape.width / N;
    double sum = 0;
    for (int64_t batch = 0; batch < shape.batches && row >= 0; ++batch) {
      const int64_t at_left = (batch * shape.rows + row) * packs;
      const int64_t at_right = (batch * shape.columns + column) * packs;
      OPWHEEL_CUDA_UNROLL_4
      for (int64_t k = first; k < packs; k += step) {
        if (N == 1 && weighting.arg && weighting.arg[at_left + k] != entry) continue;
        const Pack<T, N> a = left[at_left + k], b = right[at_right + k];
        OPWHEEL_CUDA_UNROLL
        for (int n = 0; n < N; ++n) sum += double{widen(a.at[n])} * widen(b.at[n]);
      }
    }
    return sum;
  }

  __device__ void store(int64_t entry, double sum) const {
    const int64_t row = weighting.mean && !weighting.arg ? row_of[entry] : -1;
    out[entry] = static_cast<W>(row < 0 ? sum : sum / (shape.rowptr[row + 1] - shape.rowptr[row]));
  }

  SpmmShape shape;
  Weighting weighting;  // with winners, N is 1
  const int64_t* row_of;
  const Pack<T, N>*left, *right;
  W* out;
};

template <class T, int N>
void sample_in_packs(const SpmmShape& shape, Weighting weighting, const SampledProduct& product) {
  const Scratch<int64_t> row_of = rows_of_entries(shape.rowptr, shape.rows, shape.entries);
  const PackedRows<T, N> left(product.left, shape.batches * shape.rows, shape.width),
      right(product.right, shape.batches * shape.columns, shape.width);
  sum_per_item(SampledDots<T, N>{shape, weighting, row_of.get(), left.get(), right.get(),
                                 static_cast<Wide<T>*>(product.out)},
               shape.entries, shape.width / N);
}

}  // namespace

void spmm(const Reduction& reduction, const SpmmShape& shape, const void* value) {
  cuda::reduce_rows(reduction, rows_of_product(shape, value));
}
OPWHEEL_CUDA_TWIN(spmm);

void spmm_of_winners(const SpmmShape& shape, const int64_t* arg, DType dtype, const void* value,
                     const void* dense, void* out) {
  visit_wide_floating(dtype, [&](auto element) {
    launch_threads(gather_winners<decltype(element)>, product_size(shape), shape, arg, value, dense,
                   out);
  });
}
OPWHEEL_CUDA_TWIN(spmm_of_winners);

void spmm_transposed(const SpmmShape& shape, Weighting weighting, DType dtype, const void* value,
                     const void* src, void* out) {
  if (shape.batches == 0 || shape.width == 0) return;
  const bool is_narrow = shape.batches * shape.width <= kMostAtomicsPerEntry;
  visit_wide_floating(wide(dtype), [&](auto element) {
    using W = decltype(element);
    // Atomics add in float64, in which a sum of float64 could overflow on the way.
    if (!call().deterministic && dtype == DType::Float32 && (weighting.arg || is_narrow)) {
      sum_atomically<W>(
          nullptr, shape.batches * shape.columns * shape.width, static_cast<W*>(out),
          [&](double* sums) { transpose_atomically<W>(shape, weighting, value, src, sums); });
    } else {
      transpose_by_sorting(shape, weighting, static_cast<const W*>(value),
                           {Reduce::Sum, dtype, src, nullptr, out, nullptr});
    }
  });
}
OPWHEEL_CUDA_TWIN(spmm_transposed);

void spmm_sampled(const SpmmShape& shape, Weighting weighting, const SampledProduct& product) {
  if (weighting.arg && !call().deterministic) {
    return visit_wide_floating(product.dtype, [&](auto element) {
      using T = decltype(element);
      sum_atomically<T>(nullptr, shape.entries, static_cast<T*>(product.out), [&](double* sums) {
        launch_threads(sample_winners<T>, product_size(shape), shape, weighting.arg, product.left,
                       product.right, sums);
      });
    });
  }
  visit_floating(product.dtype, [&](auto element) {
    using T = decltype(element);
    visit_pack<T>(weighting.arg ? 1 : shape.width, [&](auto pack) {
      sample_in_packs<T, decltype(pack)::value>(shape, weighting, product);
    });
  });
}
OPWHEEL_CUDA_TWIN(spmm_sampled);

}  // namespace opwheel::kernels::cuda
