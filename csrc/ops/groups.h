// Lines an index or indptr up with the tensor that it groups, checks it, and gives the kernels'
// view of it. `members` is the shape of the ungrouped tensor.
#pragma once

#include "kernels/scatter/groups.h"
#include "ops/checks.h"

namespace opwheel::ops {

kernels::Extents extents_of(const Shape& members, int64_t dim, int64_t groups);

// The dimension that the segment and gather ops work along: the last one of their index.
int64_t last_dim_of(std::string_view name, const Tensor& index, const Tensor& src);

// An index with its repeats left out. Callers often expand one to the shape of src, and a row
// that shares one index value is what the vector kernels need.
struct CompactIndex {
  bool per_batch, per_column;
  Indices values;
};

// A one-dimensional index lies along `dim`; any other lines up with the leading dimensions.
CompactIndex compact_index(const Tensor& index, const Shape& members, int64_t dim);

// `bound` says where the count of groups comes from, for the error.
kernels::GroupIndex checked_groups(const CompactIndex& index, const Shape& members, int64_t dim,
                                   int64_t groups, std::string_view bound);

// The same groups under numbers below the count of members, which `numbers` then holds.
kernels::GroupIndex renumbered(kernels::GroupIndex groups, OptionalTensor& numbers);

// For an op whose result is shaped like the members. The ids then only tell the groups apart, so
// those that lie far apart are renumbered, and no table is as long as the highest.
kernels::GroupIndex labelled_groups(const CompactIndex& index, const Shape& members, int64_t dim,
                                    std::optional<int64_t> dim_size, OptionalTensor& numbers);

// Without members and groups, upstream takes an empty indptr for the single pointer 0.
Tensor with_first_pointer(const Tensor& indptr);

// `shape` is that of the members or of the groups.
CompactIndex compact_indptr(const Tensor& indptr, const Shape& shape);

kernels::Segments checked_segments(const CompactIndex& indptr, const Shape& members, int64_t dim,
                                   int64_t groups, std::string_view bound);

// Kernels take a complex number for two columns. An index that has a value for each column is then
// repeated, and `repeated` holds it. For any other dtype these change nothing.
kernels::GroupIndex of_parts(kernels::GroupIndex groups, const CompactIndex& index, DType dtype,
                             OptionalTensor& repeated);
kernels::Segments of_parts(kernels::Segments segments, DType dtype);

}  // namespace opwheel::ops
