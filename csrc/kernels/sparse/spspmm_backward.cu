// The gradient of an entry of one factor is a sum over a row or column of the other. A few lanes
// make each sum, but those over a hub are put on a list, and get a block each.
#include <algorithm>

#include "kernels/common/indices.cuh"
#include "kernels/common/sum_per_item.cuh"
#include "kernels/cuda/elements.cuh"
#include "kernels/sparse/entries.cuh"
#include "kernels/sparse/spspmm.h"

namespace opwheel::kernels::cuda {
namespace {

constexpr int64_t kMostTermsPerLane = 64;

// 0 where the matrix has no entry.
template <class T>
__device__ double element_at(const Csr& matrix, int64_t row, int64_t column) {
  const int64_t first = matrix.rowptr[row], last = matrix.rowptr[row + 1];
  const int64_t found = first + count_below(matrix.col + first, last - first, column);
  return found < last && matrix.col[found] == column ? value_at<T>(matrix, found) : 0;
}

struct Range {
  int64_t first, last;
};

template <class T>
struct LeftTerms {
  __device__ Range range(int64_t i) const {
    return row_of[i] < 0 ? Range{0, 0} : Range{b.rowptr[a.col[i]], b.rowptr[a.col[i] + 1]};
  }
  __device__ double term(int64_t i, int64_t j) const {
    return element_at<T>(grad, row_of[i], b.col[j]) * value_at<T>(b, j);
  }

  Csr a, b, grad;
  const int64_t* row_of;  // of the entries of `a`
};

template <class T>
struct RightTerms {
  __device__ Range range(int64_t j) const {
    return row_of[j] < 0 ? Range{0, 0} : Range{ptr[row_of[j]], ptr[row_of[j] + 1]};
  }
  __device__ double term(int64_t j, int64_t position) const {
    return element_at<T>(grad, row[position], b.col[j]) * value_at<T>(a, entry[position]);
  }

  Csr a, b, grad;
  const int64_t* row_of;             // of the entries of `b`
  const int64_t *ptr, *entry, *row;  // `a` by column
};

template <class T, class Terms>
struct Gradient {
  __device__ double sum(int64_t entry, Strided positions) const {
    double total = 0;
    for (const int64_t position : positions) total += terms.term(entry, position);
    return total;
  }

  __device__ double share(int64_t entry, int first, int step) const {
    const Range range = terms.range(entry);
    if (range.last - range.first <= kMostTermsPerLane * step) {
      return sum(entry, {range.first + first, step, range.last});
    }
    if (first == 0) listed[atomic_add(list_size, 1)] = entry;
    return 0;
  }

  __device__ void store(int64_t entry, double total) const { out[entry] = static_cast<T>(total); }

  Terms terms;
  int64_t *list_size, *listed;
  T* out;
};

template <class T, class Terms>
__global__ void sum_listed(Gradient<T, Terms> gradient) {
  for (const int64_t i : each_block(*gradient.list_size)) {
    const int64_t entry = gradient.listed[i];
    const Range range = gradient.terms.range(entry);
    const double total =
        block_reduce(gradient.sum(entry, {range.first + threadIdx.x, kBlock, range.last}), Plus{});
    if (threadIdx.x == 0) gradient.store(entry, total);
  }
}

template <class T, class Terms>
void fill_gradient(const Terms& terms, int64_t entries, int64_t terms_per_entry, void* out) {
  // Only the device knows how long the list is. This many blocks fill a large one.
  constexpr int64_t kBlocksForList = 1024;
  const Scratch<int64_t> list_size(1), listed(entries);
  fill_zero(list_size.get(), sizeof(int64_t));
  const Gradient<T, Terms> gradient{terms, list_size.get(), listed.get(), static_cast<T*>(out)};
  sum_per_item(gradient, entries, terms_per_entry);
  launch_blocks(sum_listed<T, Terms>, std::min(entries, kBlocksForList), kBlock, gradient);
}

}  // namespace

void spspmm_backward(DType dtype, const Csr& a, const Csr& b, const Csr& grad, void* a_grad,
                     void* b_grad) {
  const int64_t inner = std::max<int64_t>(b.rows, 1);
  visit_wide_floating(dtype, [&](auto element) {
    using T = decltype(element);
    if (a_grad) {
      const Scratch<int64_t> row_of = rows_of_entries(a.rowptr, a.rows, a.entries);
      fill_gradient<T>(LeftTerms<T>{a, b, grad, row_of.get()}, a.entries, b.entries / inner,
                       a_grad);
    }
    if (b_grad) {
      const Scratch<int64_t> row_of = rows_of_entries(b.rowptr, b.rows, b.entries);
      const EntriesByColumn sorted = entries_by_column(a.rowptr, a.col, a.rows, b.rows, a.entries);
      fill_gradient<T>(RightTerms<T>{a, b, grad, row_of.get(), sorted.ptr.get(), sorted.entry.get(),
                                     sorted.row.get()},
                       b.entries, a.entries / inner, b_grad);
    }
  });
}
OPWHEEL_CUDA_TWIN(spspmm_backward);

}  // namespace opwheel::kernels::cuda
