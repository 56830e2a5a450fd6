#include "ops/groups.h"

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

CompactIndex compact_indptr(const Tensor& indptr, const Shape& shape) {
  const int64_t dim = indptr.dim() - 1;
  if (indptr.size(dim) == 0) fail("indptr must not be empty, but has shape ", indptr.shape());
  return compact("indptr", indptr, 0, with_size(shape, dim, indptr.size(dim)), dim);
}

kernels::Segments checked_segments(const CompactIndex& indptr, const Shape& members, int64_t dim,
                                   int64_t groups, std::string_view bound) {
  indptr.values.check_pointers(members[dim], bound);
  return {extents_of(members, dim, groups), indptr.values.data(), indptr.per_batch};
}

}  // namespace opwheel::ops
