// torchdrug's generalized_spmm and generalized_rspmm, on the indices and values of a COO tensor.
#include "kernels/sparse/generalized_spmm.h"

#include "ops/checks.h"
#include "ops/table_lines.h"
#include "ops/tensors.h"

namespace opwheel::ops {
namespace {

using kernels::Reduce;

Tensor row_of(const Tensor& matrix, int64_t row) {
  return matrix.view({matrix.size(1)}, {matrix.strides()[1]}, row * matrix.strides()[0]);
}

class CheckedMessages {
 public:
  CheckedMessages(const Tensor& indices, const Tensor& values, const OptionalTensor& relation,
                  const Tensor& input, int64_t rows, Reduce reduce, bool add) {
    check_floating("input", input);
    check_rank("input", input, 2);
    check_size("rows", rows);
    check_dtype("values", values, input.dtype());
    check_rank("values", values, 1);
    check_index_dtype("indices", indices);
    check_shape("indices", indices, {relation ? 3 : 2, values.size(0)});
    row_.emplace("indices[0]", row_of(indices, 0)).check_below(rows, "the count of rows is");
    column_.emplace("indices[1]", row_of(indices, 1))
        .check_below(input.size(0), "the count of rows in input is");
    if (relation) {
      check_dtype("relation", *relation, input.dtype());
      check_rank("relation", *relation, 2);
      check_shape("relation", *relation, {relation->size(0), input.size(1)});
      layer_.emplace("indices[2]", row_of(indices, 2))
          .check_below(relation->size(0), "the count of rows in relation is");
    }

    const DType dtype = wide(input.dtype());
    values_ = dense(values, dtype);
    relation_ = dense(relation, dtype);
    input_ = dense(input, dtype);
    messages_ = {dtype,
                 reduce,
                 add,
                 values.size(0),
                 rows,
                 input.size(0),
                 relation ? relation->size(0) : 0,
                 input.size(1),
                 row_->data(),
                 column_->data(),
                 layer_ ? layer_->data() : nullptr,
                 row_->is_sorted(),
                 values_->data(),
                 data_or_null(relation_),
                 input_->data()};
  }

  const kernels::Messages& for_kernel() const { return messages_; }

 private:
  std::optional<Indices> row_, column_, layer_;
  OptionalTensor values_, relation_, input_;
  kernels::Messages messages_;
};

template <Reduce R>
Tensor rspmm(const Tensor& indices, const Tensor& values, const OptionalTensor& relation,
             const Tensor& input, int64_t rows, bool add) {
  const CheckedMessages messages(indices, values, relation, input, rows, R, add);
  double limit = 0;
  visit_floating(input.dtype(), [&](auto element) { limit = kLargestFinite<decltype(element)>; });
  const Tensor out = allocate({rows, input.size(1)}, wide(input.dtype()));
  OPWHEEL_KERNEL(reduce_messages)(messages.for_kernel(), limit, out.data());
  return dense(out, input.dtype());
}

template <Reduce R>
Tensor spmm(const Tensor& indices, const Tensor& values, const Tensor& input, int64_t rows,
            bool add) {
  return rspmm<R>(indices, values, std::nullopt, input, rows, add);
}

// The gradients of values, input and relation. `extreme` is -1 for min, 0 for sum and 1 for max.
std::tuple<OptionalTensor, OptionalTensor, OptionalTensor> backward(
    const Tensor& out_grad, const Tensor& indices, const Tensor& values,
    const OptionalTensor& relation, const Tensor& input, bool add, int64_t extreme, bool for_values,
    bool for_input, bool for_relation) {
  check_between("extreme", extreme, -1, 1);
  check_rank("out_grad", out_grad, 2);
  const Reduce reduce = extreme == 0 ? Reduce::Sum : extreme < 0 ? Reduce::Min : Reduce::Max;
  const CheckedMessages messages(indices, values, relation, input, out_grad.size(0), reduce, add);
  const Tensor grad = checked_grad(out_grad, {out_grad.size(0), input.size(1)}, input.dtype());

  const OptionalTensor values_grad = allocate_if(for_values, values.shape(), grad.dtype());
  const OptionalTensor input_grad = allocate_if(for_input, input.shape(), grad.dtype());
  const OptionalTensor relation_grad =
      allocate_if(for_relation && relation, relation.value_or(input).shape(), grad.dtype());
  OPWHEEL_KERNEL(reduce_messages_backward)(
      messages.for_kernel(), grad.data(),
      {data_or_null(values_grad), data_or_null(relation_grad), data_or_null(input_grad)});
  const DType dtype = input.dtype();
  return {dense(values_grad, dtype), dense(input_grad, dtype), dense(relation_grad, dtype)};
}

constexpr AutocastLike kLikeInput{"input"};

// The reductions differ in their name and in `extreme` only.
#define SPMM(name, extreme)                                                               \
  "opwheel::generalized_spmm_" name                                                       \
  "(Tensor indices, Tensor values, Tensor input, SymInt rows, bool add=False) -> Tensor", \
      {{"values, input",                                                                  \
        "_generalized_spmm_backward(grad, indices, values, None, input, add, " extreme    \
        ", values.needs_grad, input.needs_grad, False)"}},                                \
      kLikeInput
#define RSPMM(name, extreme)                                                               \
  "opwheel::generalized_rspmm_" name                                                       \
  "(Tensor indices, Tensor values, Tensor relation, Tensor input, SymInt rows, "           \
  "bool add=False) -> Tensor",                                                             \
      {{"values, input, relation",                                                         \
        "_generalized_spmm_backward(grad, indices, values, relation, input, add, " extreme \
        ", values.needs_grad, input.needs_grad, relation.needs_grad)"}},                   \
      kLikeInput

#define SPMM_SUMMARY(noun)                                                                   \
  "For each row i, the " noun                                                                \
  " over the entries (i, j) in indices [2, E] of their value times input[j]; with add, plus" \
  " input[j]."
#define RSPMM_SUMMARY(noun)                                                               \
  "For each row i, the " noun                                                             \
  " over the entries (i, j, k) in indices [3, E] of their value times relation[k] times " \
  "input[j]; with add, times the sum of those two."

constexpr void add_ops(TableLines& table) {
  table.op<spmm<Reduce::Sum>>(SPMM("sum", "0")).gives("output", SPMM_SUMMARY("sum"));
  table.op<spmm<Reduce::Min>>(SPMM("min", "-1")).gives("output", SPMM_SUMMARY("minimum"));
  table.op<spmm<Reduce::Max>>(SPMM("max", "1")).gives("output", SPMM_SUMMARY("maximum"));
  table.op<rspmm<Reduce::Sum>>(RSPMM("sum", "0")).gives("output", RSPMM_SUMMARY("sum"));
  table.op<rspmm<Reduce::Min>>(RSPMM("min", "-1")).gives("output", RSPMM_SUMMARY("minimum"));
  table.op<rspmm<Reduce::Max>>(RSPMM("max", "1")).gives("output", RSPMM_SUMMARY("maximum"));
  table.op<backward>(
      "opwheel::_generalized_spmm_backward(Tensor out_grad, Tensor indices, Tensor values, "
      "Tensor? relation, Tensor input, bool add, int extreme, bool for_values, bool for_input, "
      "bool for_relation) -> (Tensor?, Tensor?, Tensor?)",
      {{"out_grad, values, relation, input", "unsupported"}});
}

}  // namespace

extern constexpr OpFile generalized_spmm_ops = op_file<add_ops>;

}  // namespace opwheel::ops
