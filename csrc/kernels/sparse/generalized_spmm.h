// torchdrug's products, in float32 or float64. Each entry sends a message to its row:
//   value op input[column], or with relations, value * (relation[layer] op input[column]).
#pragma once

#include "kernels/common/reduce_rows.h"

namespace opwheel::kernels {

struct Messages {
  DType dtype;
  Reduce reduce;  // Sum, Min or Max
  bool add;       // `op` is + and not *
  int64_t entries, rows, columns, layers, width;
  const int64_t *row, *column, *layer;  // `layer` is null without relations
  bool rows_are_sorted;
  const void *values, *relation, *input;
};

// A min or max that nothing wins gives `limit` or its negative.
void reduce_messages(const Messages& messages, double limit, void* out);

// Each is optional. In a min or max, every message that equals the result takes the whole gradient.
struct MessageGradients {
  void *values, *relation, *input;
};
void reduce_messages_backward(const Messages& messages, const void* out_grad,
                              const MessageGradients& gradients);

// A pass over the entries, in groups that each fill one row of `out`.
struct MessagePass {
  enum class Target { Result, Values, Relation, Input } target;
  const int64_t* ptr;    // unused for Values, where each entry fills one element
  const int64_t* order;  // optional
  double limit;
  const void* out_grad;
  const void* result;  // for the gradient of a min or max
  void* out;
};

// `totals` is room for a row of `out`.
template <Isa>
void pass_messages(const Messages& messages, const MessagePass& pass, double* totals, int64_t begin,
                   int64_t end);

// After that, for sums: takes those that are not finite again, in float64.
template <Isa>
void mend_messages(const Messages& messages, const MessagePass& pass, int64_t begin, int64_t end);

}  // namespace opwheel::kernels
