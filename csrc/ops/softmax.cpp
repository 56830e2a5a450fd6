#include "kernels/scatter/softmax.h"

#include "ops/groups.h"
#include "ops/table_lines.h"
#include "ops/tensors.h"

namespace opwheel::ops {
namespace {

Tensor softmax_or_gradient(const OptionalTensor& out_grad, const Tensor& src, const Tensor& ptr,
                           int64_t dim, bool src_is_result = false) {
  check_floating("src", src);
  dim = checked_dim(dim, "src", src);
  const Indices pointers("ptr", ptr);
  pointers.check_pointers(src.size(dim), "the size of src is");
  const OptionalTensor grad =
      out_grad ? OptionalTensor(checked_grad(*out_grad, src.shape(), src.dtype())) : std::nullopt;

  const Tensor out = allocate(src.shape(), wide(src.dtype()));
  OPWHEEL_KERNEL(softmax)(
      {out.dtype(), dense(src, out.dtype()).data(), data_or_null(grad), out.data(), src_is_result},
      {extents_of(src.shape(), dim, pointers.count() - 1), pointers.data(), false});
  return dense(out, src.dtype());
}

Tensor softmax_csr(const Tensor& src, const Tensor& ptr, int64_t dim) {
  return softmax_or_gradient(std::nullopt, src, ptr, dim);
}

Tensor softmax_csr_backward(const Tensor& out_grad, const Tensor& src, const Tensor& ptr,
                            int64_t dim) {
  return softmax_or_gradient(out_grad, src, ptr, dim);
}

// `src` is the softmax itself, as pyg-lib passes it.
Tensor backward_from_result(const Tensor& out_grad, const Tensor& src, const Tensor& ptr,
                            int64_t dim) {
  return softmax_or_gradient(out_grad, src, ptr, dim, true);
}

Tensor by_index(const OptionalTensor& out_grad, const Tensor& src, const Tensor& index,
                OptionalSize dim_size) {
  check_floating("src", src);
  check_rank_at_least("src", src, 1);
  check_shape("index", index, {src.size(0)});
  const CompactIndex compact{false, false, Indices("index", index)};
  OptionalTensor numbers;
  const auto groups = labelled_groups(compact, {src.size(0)}, 0, dim_size, numbers);
  const OptionalTensor grad =
      out_grad ? OptionalTensor(checked_grad(*out_grad, src.shape(), src.dtype())) : std::nullopt;

  const Tensor out = allocate(src.shape(), wide(src.dtype()));
  if (out.numel() > 0) {
    OPWHEEL_KERNEL(softmax_by_index)(
        {out.dtype(), dense(src, out.dtype()).data(), data_or_null(grad), out.data()},
        {extents_of(src.shape(), 0, groups.groups), groups.index, false, false, false});
  }
  return dense(out, src.dtype());
}

Tensor edge_softmax(const Tensor& src, const Tensor& index, OptionalSize dim_size) {
  return by_index(std::nullopt, src, index, dim_size);
}

Tensor edge_softmax_backward(const Tensor& out_grad, const Tensor& src, const Tensor& index,
                             OptionalSize dim_size) {
  return by_index(out_grad, src, index, dim_size);
}

// The softmax's Jacobian is symmetric, and so is its derivative. So each formula serves both modes.
#define JACOBIAN_TIMES(values) "_softmax_csr_backward(" values ", src, ptr, dim)"
#define DIM_FIRST(values) "aten.transpose.int(" values ", 0, dim)"
#define SUM_OF_RUN(values) \
  DIM_FIRST("_gather_csr(segment_sum_csr(" DIM_FIRST(values) ", ptr), ptr, src.size(dim), False)")
#define WEIGHTED(values) "aten.mul.Tensor(" values ", softmax_csr(src, ptr, dim))"
#define CENTRED(values) "aten.sub.Tensor(" values ", " SUM_OF_RUN(WEIGHTED(values)) ")"
#define CURVATURE_ALONG(direction) \
  JACOBIAN_TIMES("aten.mul.Tensor(" CENTRED("out_grad") ", " CENTRED(direction) ")")

#define TIMES(a, b) "aten.mul.Tensor(" a ", " b ")"
#define MINUS(a, b) "aten.sub.Tensor(" a ", " b ")"

#define EDGE_JACOBIAN_TIMES(values) "_edge_softmax_backward(" values ", src, index, dim_size)"
#define EDGE_CENTRED(values)            \
  MINUS(values, "_sum_of_group(" TIMES( \
                    values, "edge_softmax(src, index, dim_size)") ", index, 0, dim_size)")
#define EDGE_CURVATURE_ALONG(direction) \
  EDGE_JACOBIAN_TIMES(TIMES(EDGE_CENTRED("out_grad"), EDGE_CENTRED(direction)))

#define IS_IN_RUN "aten.sign(" SUM_OF_RUN("aten.ones_like(src)") ")"
constexpr const char* kGradientOfResult =
    MINUS(TIMES("grad", MINUS(TIMES("out_grad", IS_IN_RUN), SUM_OF_RUN(TIMES("src", "out_grad")))),
          TIMES("out_grad", SUM_OF_RUN(TIMES("src", "grad"))));

constexpr void add_ops(TableLines& table) {
  table
      .op<softmax_csr>("opwheel::softmax_csr(Tensor src, Tensor ptr, int dim=0) -> Tensor",
                       {{"src", JACOBIAN_TIMES("grad")}})
      .tangent("src", JACOBIAN_TIMES("src.tangent"))
      .gives("output", "The softmax within each run of src from ptr[i] up to ptr[i + 1].");
  table
      .op<softmax_csr_backward>(
          "opwheel::_softmax_csr_backward(Tensor out_grad, Tensor src, Tensor ptr, int dim)"
          " -> Tensor",
          {{"out_grad", JACOBIAN_TIMES("grad")}, {"src", CURVATURE_ALONG("grad")}})
      .linear_in("out_grad")
      .tangent("src", CURVATURE_ALONG("src.tangent"));
  table.op<backward_from_result>(
      "opwheel::_softmax_csr_backward_from_result(Tensor out_grad, Tensor src, Tensor ptr, int dim)"
      " -> Tensor",
      {{"out_grad", "_softmax_csr_backward_from_result(grad, src, ptr, dim)"},
       {"src", kGradientOfResult}});

  table
      .op<edge_softmax>(
          "opwheel::edge_softmax(Tensor src, Tensor index, SymInt? dim_size=None) -> Tensor",
          {{"src", EDGE_JACOBIAN_TIMES("grad")}})
      .tangent("src", EDGE_JACOBIAN_TIMES("src.tangent"))
      .gives("output", "The softmax among the rows of src that share a value of index.");
  table
      .op<edge_softmax_backward>(
          "opwheel::_edge_softmax_backward(Tensor out_grad, Tensor src, Tensor index, "
          "SymInt? dim_size=None) -> Tensor",
          {{"out_grad", EDGE_JACOBIAN_TIMES("grad")}, {"src", EDGE_CURVATURE_ALONG("grad")}})
      .linear_in("out_grad")
      .tangent("src", EDGE_CURVATURE_ALONG("src.tangent"));

  table.alias("pyg::softmax_csr(Tensor src, Tensor ptr, int dim=0) -> Tensor",
              "softmax_csr(src, ptr, dim)");
  table.alias(
      "pyg::softmax_csr_backward(Tensor out, Tensor out_grad, Tensor ptr, int dim=0) -> Tensor",
      "_softmax_csr_backward_from_result(out_grad, out, ptr, dim)");
}

}  // namespace

extern constexpr OpFile softmax_ops = op_file<add_ops>;

}  // namespace opwheel::ops
