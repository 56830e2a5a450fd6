#include "kernels/scatter/softmax.h"

#include "ops/groups.h"
#include "ops/table_lines.h"
#include "ops/tensors.h"

namespace opwheel::ops {
namespace {

Tensor softmax_or_gradient(const OptionalTensor& out_grad, const Tensor& src, const Tensor& ptr,
                           int64_t dim) {
  check_floating("src", src);
  dim = checked_dim(dim, "src", src);
  const Indices pointers("ptr", ptr);
  pointers.check_pointers(src.size(dim), "the size of src is");
  const OptionalTensor grad =
      out_grad ? OptionalTensor(checked_grad(*out_grad, src.shape(), src.dtype())) : std::nullopt;

  const Tensor out = allocate(src.shape(), wide(src.dtype()));
  OPWHEEL_KERNEL(softmax)(
      {out.dtype(), dense(src, out.dtype()).data(), data_or_null(grad), out.data()},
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

constexpr void add_ops(TableLines& table) {
  table
      .op<softmax_csr>("opwheel::softmax_csr(Tensor src, Tensor ptr, int dim=0) -> Tensor",
                       {{"src", "_softmax_csr_backward(grad, src, ptr, dim)"}})
      .gives("output", "The softmax within each run of src from ptr[i] up to ptr[i + 1].");
  table.op<softmax_csr_backward>(
      "opwheel::_softmax_csr_backward(Tensor out_grad, Tensor src, Tensor ptr, int dim) -> Tensor",
      {{"out_grad, src", "unsupported"}});

  table.alias("pyg::softmax_csr(Tensor src, Tensor ptr, int dim=0) -> Tensor",
              "softmax_csr(src, ptr, dim)");
}

}  // namespace

extern constexpr OpFile softmax_ops = op_file<add_ops>;

}  // namespace opwheel::ops
