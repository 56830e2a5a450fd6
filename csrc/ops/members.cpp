// Reductions that give each member its group's result. Their cost follows the members alone,
// however many groups there are.
#include "kernels/scatter/gather.h"
#include "kernels/scatter/scatter.h"
#include "ops/groups.h"
#include "ops/reduction.h"
#include "ops/table_lines.h"

namespace opwheel::ops {
namespace {

template <Reduce R>
Tensor reduce_to_members(const Tensor& src, const kernels::GroupIndex& groups,
                         const OptionalTensor& initial) {
  const Tensor out = allocate(src.shape(), src.dtype());
  if (out.numel() == 0) return out;
  const DType dtype = groups.per_column ? wide(src.dtype()) : kernel_dtype(src.dtype());
  const auto results =
      run_reduction<R>(src, initial, {groups.batches, groups.groups, groups.width}, dtype,
                       [&](const auto& reduction) { OPWHEEL_KERNEL(scatter)(reduction, groups); });
  if constexpr (has_winner(R)) {
    OPWHEEL_KERNEL(gather)(groups, src.dtype(), std::get<0>(results).data(), out.data());
  } else {
    OPWHEEL_KERNEL(gather)(groups, src.dtype(), results.data(), out.data());
  }
  return out;
}

template <Reduce R>
Tensor of_own_group(const Tensor& src, const Tensor& index, int64_t dim, OptionalSize dim_size) {
  check_floating("src", src);
  dim = checked_dim(dim, "src", src);
  const CompactIndex compact = compact_index(index, src.shape(), dim);
  OptionalTensor numbers;
  return reduce_to_members<R>(src, labelled_groups(compact, src.shape(), dim, dim_size, numbers),
                              std::nullopt);
}

// The one stride that steps through all of the dimensions [begin, end), if there is one.
OptionalSize joint_stride(const Tensor& tensor, int64_t begin, int64_t end) {
  const Shape shape = tensor.shape(), strides = tensor.strides();
  int64_t stride = 0, count = 1;
  for (int64_t d = end; d-- > begin; count *= shape[d]) {
    if (count == 1) stride = strides[d];
    if (shape[d] > 1 && strides[d] != stride * count) return std::nullopt;
  }
  return stride;
}

// Each member's element of `initial`, which is read where it lies.
Tensor starts_of(const Tensor& initial, const kernels::GroupIndex& groups, const Shape& members,
                 int64_t dim) {
  const Tensor starts = allocate(members, initial.dtype());
  if (starts.numel() == 0) return starts;
  const OptionalSize batch = joint_stride(initial, 0, dim),
                     column = joint_stride(initial, dim + 1, initial.dim());
  if (batch && column) {
    OPWHEEL_KERNEL(gather_strided)(groups, {*batch, initial.strides()[dim], *column},
                                   initial.dtype(), initial.data(), starts.data());
  } else {
    OPWHEEL_KERNEL(gather)(groups, initial.dtype(), dense(initial).data(), starts.data());
  }
  return starts;
}

Tensor broadcast_index(const CompactIndex& index, const kernels::GroupIndex& groups,
                       const Shape& members) {
  const Tensor places = allocate(members, DType::Int64);
  if (places.numel() == 0) return places;
  const Shape shape{groups.batches, groups.members, groups.width};
  const int64_t width = groups.index_width();
  const Shape strides{groups.per_batch ? groups.members * width : 0, width, groups.per_column};
  places.view(shape, {groups.members * groups.width, groups.width, 1})
      .copy_from(index.values.tensor().view(shape, strides));
  return places;
}

// What a scatter would change of `initial`, as the arguments of torch's scatter_: the values, and
// their places along `dim`. `reduce` counts through kernels::Reduce. With `overwrites`, the values
// of `initial` take no part.
std::tuple<Tensor, Tensor> updates(const Tensor& src, const Tensor& index, int64_t dim,
                                   const Tensor& initial, int64_t reduce, bool sorted,
                                   bool overwrites) {
  constexpr decltype(&reduce_to_members<Reduce::Sum>) kReductions[] = {
      reduce_to_members<Reduce::Sum>,       reduce_to_members<Reduce::Mean>,
      reduce_to_members<Reduce::FloorMean>, reduce_to_members<Reduce::Product>,
      reduce_to_members<Reduce::Min>,       reduce_to_members<Reduce::Max>};
  check_between("reduce", reduce, 0, std::size(kReductions) - 1);
  check_real("src", src);
  dim = checked_dim(dim, "src", src);
  const Shape members = src.shape();
  check_initial(initial, src, dim);
  const CompactIndex compact = compact_index(index, members, dim);
  if (sorted) compact.values.check_sorted();
  const auto groups =
      checked_groups(compact, members, dim, initial.size(dim), "the size of out (initial) is");

  // A group gets the number of its first member, and so finds its own start in that member's place.
  OptionalTensor numbers;
  const OptionalTensor starts =
      overwrites ? OptionalTensor() : starts_of(initial, groups, members, dim);
  return {kReductions[reduce](src, renumbered(groups, numbers), starts),
          broadcast_index(compact, groups, members)};
}

constexpr void add_ops(TableLines& table) {
  table
      .op<of_own_group<Reduce::Sum>>(
          "opwheel::_sum_of_group(Tensor src, Tensor index, int dim, SymInt? dim_size) -> Tensor",
          {{"src", "_sum_of_group(grad, index, dim, dim_size)"}})
      .linear_in("src");
  // These two are called only where no derivative is wanted.
  table.op<of_own_group<Reduce::Max>>(
      "opwheel::_max_of_group(Tensor src, Tensor index, int dim, SymInt? dim_size) -> Tensor",
      {{"src", "unsupported"}});
  table.op<updates>(
      "opwheel::_updates(Tensor src, Tensor index, int dim, Tensor initial, int reduce, bool "
      "sorted, bool overwrites=False) -> (Tensor, Tensor)",
      {{"src, initial", "unsupported"}});
}

}  // namespace

extern constexpr OpFile members_ops = op_file<add_ops>;

}  // namespace opwheel::ops
