// The product of two CSR matrices.
#pragma once

#include <cstdint>
#include <functional>

#include "kernels/common/dtype.h"

namespace opwheel::kernels {

struct Csr {
  int64_t rows, entries;
  const int64_t *rowptr, *col;
  const void* value;  // null for ones
};

// Where the entries of a product go. `value` is optional.
struct CsrEntries {
  int64_t* col;
  void* value;
};

// Fills `rowptr`, and then what `allocate(count of entries)` gives. Columns come out sorted, and as
// upstream has it, an entry whose terms cancel is left out. The dtype is a wide one.
void spspmm(DType dtype, const Csr& a, const Csr& b, int64_t columns, int64_t* rowptr,
            const std::function<CsrEntries(int64_t)>& allocate);

// `grad` is the product with its gradient for values. Both results are optional.
void spspmm_backward(DType dtype, const Csr& a, const Csr& b, const Csr& grad, void* a_grad,
                     void* b_grad);

}  // namespace opwheel::kernels
