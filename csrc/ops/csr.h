// Checks the structure of a CSR matrix, or of a graph whose edges are sorted by their first node.
#pragma once

#include "ops/checks.h"

namespace opwheel::ops {

// The bound of `col` is left to the op, since it comes from another argument.
struct CheckedCsr {
  CheckedCsr(const Tensor& pointers, const Tensor& columns, std::string_view rowptr_name = "rowptr",
             std::string_view col_name = "col", Indices::Look look_at_col = Indices::Look::AtOnce)
      : rowptr(rowptr_name, pointers), col(col_name, columns, look_at_col) {
    rowptr.check_pointers(entries(), text("the size of ", col_name, " is"));
  }

  int64_t rows() const { return rowptr.count() - 1; }
  int64_t entries() const { return col.count(); }

  Indices rowptr, col;
};

inline CheckedCsr checked_graph(const Tensor& rowptr, const Tensor& col) {
  CheckedCsr graph(rowptr, col);
  graph.col.check_below(graph.rows(), "the count of nodes is");
  return graph;
}

}  // namespace opwheel::ops
