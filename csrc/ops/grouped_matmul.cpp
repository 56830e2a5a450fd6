// The products of two lists of matrices, pair by pair.
#include "ops/checks.h"
#include "ops/products.h"
#include "ops/table_lines.h"
#include "ops/tensors.h"

namespace opwheel::ops {
namespace {

MatrixIn whole(const Tensor& matrix, bool transposes) {
  const MatrixIn plain{&matrix, 0, matrix.size(0), matrix.size(1)};
  return transposes ? plain.transposed() : plain;
}

void check_pair(size_t i, const Tensor& input, const Tensor& other, bool transposes_input,
                bool transposes_other) {
  const std::string input_name = text("input[", i, "]"), other_name = text("other[", i, "]");
  check_floating(input_name, input);
  check_dtype(other_name, other, input.dtype());
  check_rank(input_name, input, 2);
  check_rank(other_name, other, 2);
  const int64_t depth = input.size(transposes_input ? 0 : 1);
  check_shape(other_name, other, with_size(other.shape(), transposes_other ? 1 : 0, depth));
}

Tensors grouped_products(const Tensors& input, const Tensors& other, bool transposes_input,
                         bool transposes_other) {
  const size_t count = input.size();
  if (other.size() != count) {
    fail("other must have as many tensors as input, which has ", count, ", but has ", other.size());
  }
  for (size_t i = 0; i < count; ++i) {
    check_pair(i, input[i], other[i], transposes_input, transposes_other);
  }

  // The products point into these.
  Tensors factors, outs;
  factors.reserve(2 * count);
  outs.reserve(count);
  std::vector<MatrixProduct> products;
  for (size_t i = 0; i < count; ++i) {
    const MatrixIn left = whole(factors.emplace_back(as_factor(input[i])), transposes_input);
    const MatrixIn right = whole(factors.emplace_back(as_factor(other[i])), transposes_other);
    outs.push_back(allocate_product({left.rows, right.columns}, input[i].dtype(), right.rows == 0));
    products.push_back({left, right, whole(outs.back(), false)});
  }
  multiply(products);
  for (size_t i = 0; i < count; ++i) outs[i] = dense(outs[i], input[i].dtype());
  return outs;
}

Tensors grouped_matmul(const Tensors& input, const Tensors& other) {
  return grouped_products(input, other, false, false);
}

constexpr void add_ops(TableLines& table) {
  table
      .op<grouped_matmul>("opwheel::grouped_matmul(Tensor[] input, Tensor[] other) -> Tensor[]",
                          {{"input", "_grouped_matmul(grad, other, False, True)"},
                           {"other", "_grouped_matmul(input, grad, True, False)"}},
                          AutocastLike{"input"})
      .linear_in("input")
      .linear_in("other")
      .gives("outputs", "The matrix input[i] times the matrix other[i], for each i.");
  table
      .op<grouped_products>(
          "opwheel::_grouped_matmul(Tensor[] input, Tensor[] other, bool transposes_input, "
          "bool transposes_other) -> Tensor[]",
          {{"input",
            "_grouped_matmul(other, grad, transposes_other, True) if transposes_input else "
            "_grouped_matmul(grad, other, False, False if transposes_other else True)"},
           {"other",
            "_grouped_matmul(grad, input, True, transposes_input) if transposes_other else "
            "_grouped_matmul(input, grad, False if transposes_input else True, False)"}})
      .linear_in("input")
      .linear_in("other");

  table.alias("pyg::grouped_matmul(Tensor[] input, Tensor[] other) -> Tensor[]",
              "grouped_matmul(input, other)");
}

}  // namespace

extern constexpr OpFile grouped_matmul_ops = op_file<add_ops>;

}  // namespace opwheel::ops
