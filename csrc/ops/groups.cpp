#include "ops/groups.h"

#include "kernels/scatter/renumber.h"
#include "ops/tensors.h"

namespace opwheel::ops {
namespace {

// Broadcasts `index`, whose first dimension lines up with `first_dim`, to `target`. Then drops the
// dimensions before `dim` if it is the same along them all, and likewise those after.
CompactIndex compact(std::string_view name, const Tensor& index, int64_t first_dim,
                     const Shape& target, int64_t dim) {
  const int64_t rank = target.size();
  const Shape own_shape = index.shape(), own_strides = index.strides();
  Shape shape = target, strides(rank, 0);
  bool per_batch = false, per_column = false;
  for (int64_t own = 0, d = first_dim; own < index.dim(); ++own, ++d) {
    if (d >= rank || (own_shape[own] != 1 && own_shape[own] != target[d])) {
      fail(name, " has shape ", own_shape, ", which does not broadcast to ", target,
           " when working along dimension ", dim);
    }
    if (own_shape[own] == 1) continue;
    strides[d] = own_strides[own];
    const bool varies = strides[d] != 0 || own_shape[own] == 0;
    per_batch |= varies && d < dim;
    per_column |= varies && d > dim;
  }
  for (int64_t d = 0; d < rank; ++d) {
    if ((d < dim && !per_batch) || (d > dim && !per_column)) shape[d] = 1;
  }
  const int64_t row_length = product(shape, dim, rank);
  const bool is_compact = index.is_contiguous() && index.numel() == product(shape, 0, rank);
  shape.erase(shape.begin(), shape.begin() + first_dim);
  strides.erase(strides.begin(), strides.begin() + first_dim);
  return {per_batch, per_column,
          Indices(name, is_compact ? index : index.view(shape, strides), row_length, index.dim())};
}

}  // namespace

kernels::Extents extents_of(const Shape& members, int64_t dim, int64_t groups) {
  return {product(members, 0, dim), members[dim], groups,
          product(members, dim + 1, members.size())};
}

int64_t last_dim_of(std::string_view name, const Tensor& index, const Tensor& src) {
  check_rank_at_least(name, index, 1);
  if (index.dim() > src.dim()) {
    fail(name, " has shape ", index.shape(), ", which is more dimensions than src's ", src.shape());
  }
  return index.dim() - 1;
}

CompactIndex compact_index(const Tensor& index, const Shape& members, int64_t dim) {
  return compact("index", index, index.dim() == 1 ? dim : 0, members, dim);
}

kernels::GroupIndex checked_groups(const CompactIndex& index, const Shape& members, int64_t dim,
                                   int64_t groups, std::string_view bound) {
  index.values.check_below(groups, bound);
  return {extents_of(members, dim, groups), index.values.data(), index.per_batch, index.per_column,
          index.values.is_sorted() && !index.per_column};
}

kernels::GroupIndex renumbered(kernels::GroupIndex groups, OptionalTensor& numbers) {
  numbers = allocate({groups.index_batches(), groups.members, groups.index_width()}, DType::Int64);
  if (numbers->numel() > 0) OPWHEEL_KERNEL(renumber_groups)(groups, data_of<int64_t>(*numbers));
  groups.index = data_of<int64_t>(*numbers);
  groups.groups = groups.members;
  return groups;
}

kernels::GroupIndex labelled_groups(const CompactIndex& index, const Shape& members, int64_t dim,
                                    std::optional<int64_t> dim_size, OptionalTensor& numbers) {
  // Up to this, the empty groups cost less than renumbering does.
  constexpr int64_t kMostGroupsPerMember = 2;
  const int64_t count = dim_size ? *dim_size : index.values.highest() + 1;
  check_size("dim_size", count);
  auto groups = checked_groups(index, members, dim, count, "dim_size is");
  if (!defers_checks()) groups.groups = index.values.highest() + 1;
  return groups.groups > kMostGroupsPerMember * groups.members ? renumbered(groups, numbers)
                                                               : groups;
}

Tensor with_first_pointer(const Tensor& indptr) {
  const int64_t dim = indptr.dim() - 1;
  if (indptr.size(dim) > 0) return indptr;
  check_index_dtype("indptr", indptr);
  const Tensor zero = allocate({1}, DType::Int64);
  OPWHEEL_KERNEL(pointers_from_sorted)(nullptr, 0, 0, data_of<int64_t>(zero));
  return zero.view(with_size(indptr.shape(), dim, 1), Shape(dim + 1, 0));
}

CompactIndex compact_indptr(const Tensor& indptr, const Shape& shape) {
  const int64_t dim = indptr.dim() - 1;
  if (indptr.size(dim) == 0) fail("indptr must not be empty, but has shape ", indptr.shape());
  return compact("indptr", indptr, 0, with_size(shape, dim, indptr.size(dim)), dim);
}

kernels::Segments checked_segments(const CompactIndex& indptr, const Shape& members, int64_t dim,
                                   int64_t groups, std::string_view bound) {
  indptr.values.check_pointers(members[dim], bound);
  return {extents_of(members, dim, groups), indptr.values.data(), indptr.per_batch,
          indptr.values.longest_run()};
}

kernels::GroupIndex of_parts(kernels::GroupIndex groups, const CompactIndex& index, DType dtype,
                             OptionalTensor& repeated) {
  if (!is_complex(dtype)) return groups;
  groups.width *= 2;
  if (groups.per_column) {
    repeated = dense(index.values.tensor().view({index.values.count(), 2}, {1, 0}));
    groups.index = data_of<int64_t>(*repeated);
  }
  return groups;
}

kernels::Segments of_parts(kernels::Segments segments, DType dtype) {
  if (is_complex(dtype)) segments.width *= 2;
  return segments;
}

}  // namespace opwheel::ops
