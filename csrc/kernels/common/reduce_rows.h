// Reduces groups of rows. spmm, the segment ops and scatter all come down to this.
#pragma once

#include <cstdint>

#include "kernels/common/cpu.h"
#include "kernels/common/dtype.h"
#include "kernels/common/portable.h"

namespace opwheel::kernels {

// The two means differ on integers only: Mean truncates and FloorMean floors.
enum class Reduce { Sum, Mean, FloorMean, Product, Min, Max };

OPWHEEL_PORTABLE constexpr bool is_mean(Reduce reduce) {
  return reduce == Reduce::Mean || reduce == Reduce::FloorMean;
}

OPWHEEL_PORTABLE constexpr bool has_winner(Reduce reduce) {
  return reduce == Reduce::Min || reduce == Reduce::Max;
}

// What to reduce, and where to. Tensors are contiguous.
struct Reduction {
  Reduce reduce;
  DType dtype;  // a floating type or int64
  const void* src;
  const void* initial;  // optional, shaped like out
  void* out;
  int64_t* arg;  // shaped like out, for Min and Max; reduce_rows can do without
};

// out[b, g] reduces weights[j] * src[b, rows[j]] over the members j in [ptr[g], ptr[g + 1]),
// in that order.
struct RowGroups {
  int64_t batches, src_rows, width;  // the shape of src
  int64_t groups, members;

  const int64_t* ptr = nullptr;
  const int64_t* rows = nullptr;  // without it, member j is row j
  const void* weights = nullptr;  // optional, of the wide dtype
  bool per_batch = false;         // ptr and rows have a row for each batch

  // arg is the winner's row and not its j. Either way it is `members` where there is no winner.
  bool arg_is_row = false;
  // Where a group has members and none wins (all NaN, or -inf in a max), out is the finite value
  // furthest from winning and not 0.
  bool finite_limit_without_winner = false;
  // `rows` may point outside src. Checking them as they are read spares a pass. Not with per_batch,
  // nor for integers.
  bool checks_rows = false;
  int64_t longest = INT64_MAX;  // no group has more members
};

void reduce_rows(const Reduction& reduction, const RowGroups& layout);

// On the CPU. If it checks the rows and meets a bad one, it gives false and leaves out unfinished.
bool reduce_rows_if_sound(const Reduction& reduction, const RowGroups& layout);

// Not for a mean of integers.
template <Isa>
bool reduce_row_range(const Reduction& reduction, const RowGroups& layout, int64_t batch,
                      int64_t first_group, int64_t last_group);

}  // namespace opwheel::kernels
