// A graph whose edges are sorted by their first node, checked.
#pragma once

#include "ops/checks.h"

namespace opwheel::ops {

struct CheckedGraph {
  CheckedGraph(const Tensor& rowptr_tensor, const Tensor& col_tensor)
      : rowptr("rowptr", rowptr_tensor), col("col", col_tensor) {
    rowptr.check_pointers(col.count(), "the size of col is");
    col.check_below(nodes(), "the count of nodes is");
  }

  int64_t nodes() const { return rowptr.count() - 1; }

  Indices rowptr, col;
};

}  // namespace opwheel::ops
