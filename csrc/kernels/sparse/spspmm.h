// The product of two CSR matrices.
#pragma once

#include <cstdint>

#include "kernels/common/dtype.h"
#include "kernels/common/portable.h"

namespace opwheel::kernels {

struct Csr {
  int64_t rows, entries;
  const int64_t *rowptr, *col;
  const void* value;  // null for ones
};

template <class T>
OPWHEEL_PORTABLE T value_at(const Csr& matrix, int64_t entry) {
  return matrix.value ? static_cast<const T*>(matrix.value)[entry] : 1;
}

// Where the entries of a product go. `value` is optional.
struct CsrEntries {
  int64_t* col;
  void* value;
};

// It does not throw, and gives nulls if there is no room: see Note [The companion].
struct EntryAllocator {
  CsrEntries (*allocate)(void* context, int64_t entries);
  void* context;
};

// Fills `rowptr`, and then the entries that the allocator gives. Columns come out sorted, and as
// upstream has it, an entry whose terms cancel is left out. The dtype is a wide one.
void spspmm(DType dtype, const Csr& a, const Csr& b, int64_t columns, int64_t* rowptr,
            const EntryAllocator& allocator);

// `grad` is the product with its gradient for values, and its columns rise. Both results are
// optional.
void spspmm_backward(DType dtype, const Csr& a, const Csr& b, const Csr& grad, void* a_grad,
                     void* b_grad);

}  // namespace opwheel::kernels
