// From groups back to their members: gather_coo, gather_csr, and the gradients of the reductions.
#include "kernels/scatter/gather.h"

#include <algorithm>

#include "kernels/scatter/mean.h"
#include "ops/groups.h"
#include "ops/table_lines.h"
#include "ops/tensors.h"

namespace opwheel::ops {
namespace {

constexpr std::string_view kSrcBound = "the size of src is";

// With `mean`, each member gets an equal share of its group's value.
template <class Groups, class Divide>
Tensor group_values(const Tensor& src, const Groups& groups, bool mean, const Divide& divide) {
  if (mean) check_floating_or_complex("src", src);
  const Tensor values = dense(src);
  if (!mean || values.numel() == 0) return values;
  const Tensor shares = allocate(src.shape(), src.dtype());
  divide(groups, kernels::Reduce::Mean, part_of(src.dtype()), values.data(), shares.data());
  return shares;
}

// Without a size, the result is as long as the index.
Tensor gather(const Tensor& src, const Tensor& index, int64_t dim, OptionalSize size, bool mean) {
  dim = checked_dim(dim, "src", src);
  const int64_t index_dim = index.dim() == 1 ? 0 : dim;
  if (!size) size = index_dim < index.dim() ? index.size(index_dim) : 1;
  check_size("size", *size);
  const Shape members = with_size(src.shape(), dim, *size);
  const CompactIndex compact = compact_index(index, members, dim);
  check_numbers("src", src);
  OptionalTensor repeated;
  const auto groups = of_parts(checked_groups(compact, members, dim, src.size(dim), kSrcBound),
                               compact, src.dtype(), repeated);
  const Tensor values = group_values(src, groups, mean, OPWHEEL_KERNEL(divide_by_group_size));
  const Tensor out = allocate(members, src.dtype());
  OPWHEEL_KERNEL(gather)(groups, part_of(src.dtype()), values.data(), out.data());
  return out;
}

Tensor gather_coo(const Tensor& src, const Tensor& index) {
  return gather(src, index, last_dim_of("index", index, src), std::nullopt, false);
}

// Without a size, the result ends where the last segment does.
Tensor gather_segments(const Tensor& src, const Tensor& given, const OptionalTensor& initial,
                       OptionalSize size, bool mean) {
  check_numbers("src", src);
  const int64_t dim = last_dim_of("indptr", given, src), count = src.size(dim);
  if (initial) {
    check_dtype(kInitial, *initial, src.dtype());
    check_rank(kInitial, *initial, src.dim());
    size = initial->size(dim);
  }
  const Tensor indptr = count == 0 && size.value_or(0) == 0 ? with_first_pointer(given) : given;
  const CompactIndex compact = compact_indptr(indptr, src.shape());
  if (indptr.size(dim) != count + 1) {
    fail("indptr has shape ", indptr.shape(), ", but src, of shape ", src.shape(), ", needs ",
         count + 1, " pointers");
  }
  const Shape members =
      with_size(src.shape(), dim, size ? *size : std::max<int64_t>(compact.values.highest(), 0));
  // Only now, since a bad indptr explains more.
  if (initial) check_shape(kInitial, *initial, members);
  const std::string_view bound = initial ? "the size of out (initial) is" : "size is";
  const auto segments =
      of_parts(checked_segments(compact, members, dim, count, bound), src.dtype());

  const Tensor values = group_values(src, segments, mean, OPWHEEL_KERNEL(divide_by_segment_size));
  const Tensor out = allocate(members, src.dtype());
  OPWHEEL_KERNEL(gather_segments)(segments, part_of(src.dtype()), values.data(),
                                  data_or_null(dense(initial, src.dtype())), out.data());
  return out;
}

Tensor gather_csr(const Tensor& src, const Tensor& indptr, const OptionalTensor& initial) {
  return gather_segments(src, indptr, initial, std::nullopt, false);
}

Tensor gather_csr_sized(const Tensor& src, const Tensor& indptr, int64_t size, bool mean) {
  check_size("size", size);
  return gather_segments(src, indptr, std::nullopt, size, mean);
}

Tensor read_winners(const Tensor& src, const Tensor& arg, int64_t dim) {
  check_real("src", src);
  dim = checked_dim(dim, "src", src);
  check_dtype("arg", arg, DType::Int64);
  check_rank("arg", arg, src.dim());
  check_shape("arg", arg, with_size(src.shape(), dim, arg.size(dim)));
  const Tensor out = allocate(arg.shape(), src.dtype());
  OPWHEEL_KERNEL(read_winners)(extents_of(src.shape(), dim, arg.size(dim)),
                               data_of<int64_t>(dense(arg)), src.dtype(), dense(src).data(),
                               out.data());
  return out;
}

Tensor write_winners(const Tensor& src, const Tensor& arg, int64_t dim, int64_t size) {
  check_real("src", src);
  dim = checked_dim(dim, "src", src);
  check_dtype("arg", arg, DType::Int64);
  check_shape("arg", arg, src.shape());
  check_size("size", size);
  const Tensor out = allocate(with_size(src.shape(), dim, size), src.dtype());
  OPWHEEL_KERNEL(write_winners)(extents_of(out.shape(), dim, src.size(dim)),
                                data_of<int64_t>(dense(arg)), src.dtype(), dense(src).data(),
                                out.data());
  return out;
}

constexpr void add_ops(TableLines& table) {
  table
      .op<gather_coo>(
          "opwheel::gather_coo(Tensor src, Tensor index) -> Tensor",
          {{"src", "scatter_sum(grad, index, index.last_dim, None, src.size(index.last_dim))"}})
      .linear_in("src")
      .gives("output", "For each entry of index, that group's element of src.");
  table
      .op<gather_csr>(
          "opwheel::gather_csr(Tensor src, Tensor indptr, Tensor? initial=None) -> Tensor",
          {{"src", "segment_sum_csr(grad, indptr)"},
           {"initial", "gather_csr(aten.zeros_like(src), indptr, grad)"}},
          AutocastLike{"initial"})
      .linear_in("src, initial")
      .gives("output", "Repeats element i of src from indptr[i] up to indptr[i + 1].");

  table
      .op<gather>(
          "opwheel::_gather(Tensor src, Tensor index, int dim, SymInt? size, bool mean) -> Tensor",
          {{"src",
            "scatter_mean(grad, index, dim, None, src.size(dim)) if mean "
            "else scatter_sum(grad, index, dim, None, src.size(dim))"}})
      .linear_in("src");
  table
      .op<gather_csr_sized>(
          "opwheel::_gather_csr(Tensor src, Tensor indptr, SymInt size, bool mean) -> Tensor",
          {{"src", "segment_mean_csr(grad, indptr) if mean else segment_sum_csr(grad, indptr)"}})
      .linear_in("src");
  table
      .op<read_winners>("opwheel::_read_winners(Tensor src, Tensor arg, int dim) -> Tensor",
                        {{"src", "_write_winners(grad, arg, dim, src.size(dim))"}})
      .linear_in("src");
  table
      .op<write_winners>(
          "opwheel::_write_winners(Tensor src, Tensor arg, int dim, SymInt size) -> Tensor",
          {{"src", "_read_winners(grad, arg, dim)"}})
      .linear_in("src");

  table.aliases(
      {"torch_scatter::gather_coo(Tensor src, Tensor index, Tensor(a!)? out) -> Tensor(a!)",
       "pyg::gather_coo(Tensor src, Tensor index, Tensor(a!)? out=None) -> Tensor(a!)"},
      "gather_coo(src, index)");
  table.aliases(
      {"torch_scatter::gather_csr(Tensor src, Tensor indptr, Tensor(a!)? out) -> Tensor(a!)",
       "pyg::gather_csr(Tensor src, Tensor indptr, Tensor(a!)? out=None) -> Tensor(a!)"},
      "gather_csr(src, indptr, out)");
}

}  // namespace

extern constexpr OpFile gather_ops = op_file<add_ops>;

}  // namespace opwheel::ops
