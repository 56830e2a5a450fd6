#include "kernels/sparse/spspmm.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "kernels/common/careful_sum.h"
#include "kernels/common/indices.h"
#include "kernels/common/memory.h"
#include "kernels/common/parallel.h"

namespace opwheel::kernels {
namespace {

template <class T>
struct Term {
  int64_t column;
  Total<T> value;
};

// The entries of some rows, in no more room than the product gives them.
template <class T>
struct Entries {
  std::vector<int64_t> columns;
  std::vector<T> values;
};

// Adds up the terms of one row by column. It hashes, so that its size follows the row's work and
// not the count of columns.
template <class T>
class RowSums {
 public:
  void start(int64_t most_columns) {
    bits_ = 1;
    while ((int64_t{1} << bits_) < 2 * most_columns) ++bits_;
    places_.assign(size_t{1} << bits_, -1);
    terms_.clear();
  }

  void add(int64_t column, Total<T> value) {
    constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    size_t slot = column * kGoldenRatio >> (64 - bits_);
    while (places_[slot] >= 0 && terms_[places_[slot]].column != column)
      slot = (slot + 1) & (places_.size() - 1);
    if (places_[slot] >= 0) {
      terms_[places_[slot]].value += value;
    } else {
      places_[slot] = terms_.size();
      terms_.push_back({column, value});
    }
  }

  // Gives how many it appended.
  int64_t append_to(Entries<T>& out, bool with_values) {
    const auto end = std::remove_if(terms_.begin(), terms_.end(),
                                    [](Term<T> term) { return static_cast<T>(term.value) == 0; });
    std::sort(terms_.begin(), end, [](Term<T> a, Term<T> b) { return a.column < b.column; });
    for (auto term = terms_.begin(); term < end; ++term) {
      out.columns.push_back(term->column);
      if (with_values) out.values.push_back(static_cast<T>(term->value));
    }
    return end - terms_.begin();
  }

 private:
  int bits_ = 1;
  std::vector<int64_t> places_;
  std::vector<Term<T>> terms_;
};

// About how many terms a row of the product has.
int64_t row_cost(const Csr& a, const Csr& b) {
  return (a.entries / (a.rows + 1) + 1) * (b.entries / (b.rows + 1) + 1);
}

template <class T>
void multiply(const Csr& a, const Csr& b, int64_t columns, int64_t* rowptr,
              const EntryAllocator& allocator) {
  constexpr int64_t kRows = 32;
  const bool with_values = a.value || b.value;
  std::vector<Entries<T>> parts((a.rows + kRows - 1) / kRows);
  parallel_for(parts.size(), 16 * kRows * row_cost(a, b), [&](int64_t begin, int64_t end) {
    RowSums<T> sums;
    Entries<T> part;
    for (int64_t row = begin * kRows, last = std::min(end * kRows, a.rows); row < last; ++row) {
      int64_t terms = 0;
      for (int64_t i = a.rowptr[row]; i < a.rowptr[row + 1]; ++i) {
        terms += b.rowptr[a.col[i] + 1] - b.rowptr[a.col[i]];
        __builtin_prefetch(b.col + b.rowptr[a.col[i]]);
      }
      sums.start(std::min({terms, columns, b.entries}));
      for (int64_t i = a.rowptr[row]; i < a.rowptr[row + 1]; ++i) {
        for (int64_t j = b.rowptr[a.col[i]]; j < b.rowptr[a.col[i] + 1]; ++j) {
          sums.add(b.col[j], Total<T>{value_at<T>(a, i)} * value_at<T>(b, j));
        }
      }
      rowptr[row + 1] = sums.append_to(part, with_values);
      if ((row + 1) % kRows != 0 && row + 1 != last) continue;
      parts[row / kRows] = part;
      part.columns.clear();
      part.values.clear();
    }
  });
  rowptr[0] = 0;
  std::partial_sum(rowptr, rowptr + a.rows + 1, rowptr);

  const CsrEntries out = allocator.allocate(allocator.context, rowptr[a.rows]);
  if (!out.col) return;
  parallel_for(parts.size(), kRows * row_cost(a, b), [&](int64_t begin, int64_t end) {
    for (int64_t part = begin; part < end; ++part) {
      const auto& [col, value] = parts[part];
      const int64_t first = rowptr[part * kRows];
      std::copy(col.begin(), col.end(), out.col + first);
      if (out.value) std::copy(value.begin(), value.end(), static_cast<T*>(out.value) + first);
    }
  });
}

// 0 where the matrix has no entry.
template <class T>
T element_at(const Csr& matrix, int64_t row, int64_t column) {
  const int64_t* last = matrix.col + matrix.rowptr[row + 1];
  const int64_t* found = std::lower_bound(matrix.col + matrix.rowptr[row], last, column);
  return found != last && *found == column ? value_at<T>(matrix, found - matrix.col) : 0;
}

template <class T>
void left_gradient(const Csr& a, const Csr& b, const Csr& grad, T* a_grad) {
  fill_zero(a_grad, a.entries * sizeof(T));
  parallel_for(a.rows, 16 * row_cost(a, b), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      for (int64_t i = a.rowptr[row]; i < a.rowptr[row + 1]; ++i) {
        double sum = 0;
        for (int64_t j = b.rowptr[a.col[i]]; j < b.rowptr[a.col[i] + 1]; ++j) {
          sum += double{element_at<T>(grad, row, b.col[j])} * value_at<T>(b, j);
        }
        a_grad[i] = static_cast<T>(sum);
      }
    }
  });
}

// By the columns of `a`, so that a thread has its rows of `b` to itself.
template <class T>
void right_gradient(const Csr& a, const Csr& b, const Csr& grad, T* b_grad) {
  fill_zero(b_grad, b.entries * sizeof(T));
  const int64_t first = a.rowptr[0], count = a.rowptr[a.rows] - first;
  const auto row_of = scratch<int64_t>(a.entries), ptr = scratch<int64_t>(b.rows + 1),
             order = scratch<int64_t>(count);
  index_from_pointers(a.rowptr, a.rows, a.entries, row_of.get());
  sort_by_group(a.col + first, count, b.rows, ptr.get(), order.get());
  parallel_for(b.rows, 16 * row_cost(a, b), [&](int64_t begin, int64_t end) {
    std::vector<double> sums;
    for (int64_t row = begin; row < end; ++row) {
      const int64_t start = b.rowptr[row];
      sums.assign(b.rowptr[row + 1] - start, 0);
      for (int64_t position = ptr[row]; position < ptr[row + 1]; ++position) {
        const int64_t i = first + order[position];
        for (int64_t j = start; j < b.rowptr[row + 1]; ++j) {
          sums[j - start] += double{element_at<T>(grad, row_of[i], b.col[j])} * value_at<T>(a, i);
        }
      }
      std::copy(sums.begin(), sums.end(), b_grad + start);
    }
  });
}

}  // namespace

void spspmm(DType dtype, const Csr& a, const Csr& b, int64_t columns, int64_t* rowptr,
            const EntryAllocator& allocator) {
  visit_wide(dtype,
             [&](auto element) { multiply<decltype(element)>(a, b, columns, rowptr, allocator); });
}

void spspmm_backward(DType dtype, const Csr& a, const Csr& b, const Csr& grad, void* a_grad,
                     void* b_grad) {
  visit_wide_floating(dtype, [&](auto element) {
    using T = decltype(element);
    if (a_grad) left_gradient(a, b, grad, static_cast<T*>(a_grad));
    if (b_grad) right_gradient(a, b, grad, static_cast<T*>(b_grad));
  });
}

}  // namespace opwheel::kernels
