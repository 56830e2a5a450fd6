// Copies between groups and their members. Only the size of the dtype matters.
#pragma once

#include "kernels/common/cpu.h"
#include "kernels/common/dtype.h"
#include "kernels/scatter/groups.h"

namespace opwheel::kernels {

// Gives each member its group's value.
void gather(const GroupIndex& groups, DType dtype, const void* src, void* out);

struct GroupStrides {
  int64_t batch, group, column;
};

// The same, from a `src` that is not contiguous.
void gather_strided(const GroupIndex& groups, GroupStrides strides, DType dtype, const void* src,
                    void* out);

// As gather. A member of no segment gets its value in `initial`, or 0 without that.
void gather_segments(const Segments& segments, DType dtype, const void* src, const void* initial,
                     void* out);

// Copies the groups that have members, and leaves the rest of `out`. The index is sorted.
void copy_filled_groups(const GroupIndex& groups, DType dtype, const void* src, void* out);

// `arg` is shaped like the groups and names a member for each element, as a min or max gives it.
// A value that is no member names none.

// Gives each group its winner's value, or 0.
void read_winners(const Extents& extents, const int64_t* arg, DType dtype, const void* src,
                  void* out);

// Gives each winner its group's value, and all other members 0.
void write_winners(const Extents& extents, const int64_t* arg, DType dtype, const void* src,
                   void* out);

constexpr int64_t kFewestBytesInWideRow = 64;

// Row i of `to` gets row index[i] of `from`.
template <Isa>
void copy_wide_rows(const char* from, const int64_t* index, int64_t count, int64_t bytes,
                    bool is_sorted, char* to);

}  // namespace opwheel::kernels
