#include "kernels/dense/sampled.h"

#include "ops/reduction.h"
#include "ops/table_lines.h"

namespace opwheel::ops {
namespace {

using kernels::Arithmetic;

Arithmetic arithmetic_named(std::string_view op) {
  if (op == "add") return Arithmetic::Add;
  if (op == "sub") return Arithmetic::Sub;
  if (op == "mul") return Arithmetic::Mul;
  if (op == "div") return Arithmetic::Div;
  fail("op must be add, sub, mul or div, but is '", op, "'");
}

// The rows that one operand gives.
class Rows {
 public:
  Rows(std::string_view name, const Tensor& values, std::string_view index_name,
       const OptionalTensor& index)
      : name_(index ? index_name : name) {
    check_rank(name, values, 2);
    count_ = values.size(0);
    if (!index) return;
    index_.emplace(index_name, *index);
    index_->check_below(count_, text("the count of ", name, "'s rows is"));
    count_ = index_->count();
  }

  std::string_view name() const { return name_; }
  int64_t count() const { return count_; }
  const int64_t* index() const { return index_ ? index_->data() : nullptr; }

 private:
  std::string_view name_;
  std::optional<Indices> index_;
  int64_t count_;
};

Tensor calculate_in(DType dtype, const Tensor& left, const Tensor& right,
                    const OptionalTensor& left_index, const OptionalTensor& right_index,
                    Arithmetic arithmetic) {
  const Rows lefts("left", left, "left_index", left_index);
  const Rows rights("right", right, "right_index", right_index);
  const int64_t count = lefts.count(), width = left.size(1);
  check_shape("right", right, {right.size(0), width});
  if (rights.count() != count) {
    fail(lefts.name(), " gives ", count, " rows, but ", rights.name(), " gives ", rights.count());
  }
  const Tensor out = allocate({count, width}, dtype);
  if (out.numel() == 0) return out;
  OPWHEEL_KERNEL(sampled)({arithmetic, dtype, count, width, dense(left, dtype).data(),
                           dense(right, dtype).data(), lefts.index(), rights.index(), out.data()});
  return out;
}

Tensor sampled_op(const Tensor& left, const Tensor& right, const OptionalTensor& left_index,
                  const OptionalTensor& right_index, std::string_view op) {
  const DType dtype = left.dtype();
  if (!is_floating(dtype) && (!is_integral(dtype) || dtype == DType::Bool)) {
    fail("left must be of a floating or integer dtype, but is ", dtype);
  }
  check_dtype("right", right, dtype);
  const Arithmetic arithmetic = arithmetic_named(op);
  // As in torch, a quotient of integers is float32.
  const bool converts = is_integral(dtype) && arithmetic == Arithmetic::Div;
  return dense(calculate_in(converts ? DType::Float64 : kernel_dtype(dtype), left, right,
                            left_index, right_index, arithmetic),
               converts ? DType::Float32 : dtype);
}

// For derivatives, so that those of the 16-bit floats are rounded once.
Tensor sampled_op_wide(const Tensor& left, const Tensor& right, const OptionalTensor& left_index,
                       const OptionalTensor& right_index, std::string_view op) {
  check_floating("left", left);
  check_floating("right", right);
  const DType dtype = right.dtype() == DType::Float64 ? right.dtype() : wide(left.dtype());
  return calculate_in(dtype, left, right, left_index, right_index, arithmetic_named(op));
}

#define BY_OP(add, sub, mul, div) \
  add " if op == 'add' else " sub " if op == 'sub' else " mul " if op == 'mul' else " div
#define WITH(values, side, op) "_sampled_op(" values ", " side ", None, " side "_index, " op ")"
#define ON(left, right) "_sampled_op(" left ", " right ", left_index, right_index, op)"
// The quotient comes first, since a square of `right` could leave the dtype's range.
#define MINUS_QUOTIENT_TIMES(values) \
  "aten.neg(aten.mul.Tensor(" ON("left", "right") ", " values "))"
#define SUM_INTO(side, rows) \
  "scatter_sum(" rows ", " side "_index, 0, None, " side ".size(0)) if " side "_index else " rows

constexpr GradientText kLeftGradient = {
    "left", SUM_INTO("left", BY_OP("grad", "grad", WITH("grad", "right", "op"),
                                   WITH("grad", "right", "op")))};
constexpr GradientText kRightGradient = {
    "right", SUM_INTO("right", BY_OP("grad", "aten.neg(grad)", WITH("grad", "left", "op"),
                                     MINUS_QUOTIENT_TIMES(WITH("grad", "right", "op"))))};

constexpr const char* kLeftTangent = BY_OP(
    ON("left.tangent", "aten.zeros_like(right)"), ON("left.tangent", "aten.zeros_like(right)"),
    ON("left.tangent", "right"), ON("left.tangent", "right"));
constexpr const char* kRightTangent =
    BY_OP(ON("aten.zeros_like(left)", "right.tangent"),
          ON("aten.zeros_like(left)", "right.tangent"), ON("left", "right.tangent"),
          MINUS_QUOTIENT_TIMES("_sampled_op(right.tangent, right, right_index, right_index, op)"));

#define SIGNATURE \
  "(Tensor left, Tensor right, Tensor? left_index, Tensor? right_index, str op) -> Tensor"

constexpr void add_ops(TableLines& table) {
  table
      .op<sampled_op>("opwheel::sampled_op" SIGNATURE, {kLeftGradient, kRightGradient},
                      AutocastLike{"left"})
      .tangent("left", kLeftTangent)
      .tangent("right", kRightTangent)
      .gives("output", "left[left_index] and right[right_index], joined by add, sub, mul or div.");
  table.op<sampled_op_wide>("opwheel::_sampled_op" SIGNATURE, {kLeftGradient, kRightGradient})
      .tangent("left", kLeftTangent)
      .tangent("right", kRightTangent);

  table.alias("pyg::sampled_op" SIGNATURE, "sampled_op(left, right, left_index, right_index, op)");
}

}  // namespace

extern constexpr OpFile sampled_ops = op_file<add_ops>;

}  // namespace opwheel::ops
