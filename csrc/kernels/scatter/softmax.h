// Softmax within groups of members, in float32 or float64. A member of no group gives 0.
#pragma once

#include "kernels/common/cpu.h"
#include "kernels/common/dtype.h"
#include "kernels/scatter/groups.h"

namespace opwheel::kernels {

struct Softmax {
  DType dtype;
  const void* src;
  // With it, `out` gets the gradient of `src`. The softmax is then worked out again, which is
  // cheap, and exact where the result was rounded to 16 bits.
  const void* out_grad;
  void* out;
  // With `out_grad`: `src` holds the softmax itself.
  bool src_is_result = false;
};

// All batches share one row of pointers.
void softmax(const Softmax& operands, const Segments& segments);

// For one batch, and an index that all columns share. An infinite member that is alone gets NaN.
void softmax_by_index(const Softmax& operands, const GroupIndex& groups);

template <Isa>
void softmax_range(const Softmax& operands, const Segments& segments, int64_t batch,
                   int64_t first_group, int64_t last_group);

enum class SoftmaxPass { Largest, Powers, Shares };

// A block of the members, and the tables that it works with.
struct SoftmaxBlock {
  void* largest;  // [groups, width]
  // [groups, width] of the powers; with `out_grad`, [groups, 2, width], and then of them times
  // that.
  double* sums;
  int64_t first_member, last_member, first_column, last_column;
};

template <Isa>
void softmax_pass(const Softmax& operands, const GroupIndex& groups, SoftmaxPass pass,
                  const SoftmaxBlock& block);

}  // namespace opwheel::kernels
