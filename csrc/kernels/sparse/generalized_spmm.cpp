#include "kernels/sparse/generalized_spmm.h"

#include <cmath>

#include "kernels/common/indices.h"
#include "kernels/common/memory.h"
#include "kernels/common/overflow.h"
#include "kernels/common/parallel.h"
#include "kernels/sparse/spmm.h"

namespace opwheel::kernels {
namespace {

using Target = MessagePass::Target;

void run(const Messages& messages, const MessagePass& pass, int64_t count) {
  const auto run_range = OPWHEEL_FOR_CPU(pass_messages);
  const auto mend_range = OPWHEEL_FOR_CPU(mend_messages);
  const bool is_sum = pass.target != Target::Result || messages.reduce == Reduce::Sum;
  parallel_for(
      count, (messages.entries / (count + 1) + 1) * (messages.width + 4),
      [&](int64_t begin, int64_t end) {
        const auto totals = scratch<double>(messages.width);
        if (overflows([&] { run_range(messages, pass, totals.get(), begin, end); }) && is_sum) {
          mend_range(messages, pass, begin, end);
        }
      });
}

void run_by_group(const Messages& messages, MessagePass pass, const int64_t* index, int64_t groups,
                  bool is_sorted = false) {
  if (!pass.out) return;
  const auto ptr = scratch<int64_t>(groups + 1),
             order = scratch<int64_t>(is_sorted ? 0 : messages.entries);
  if (is_sorted) {
    pointers_from_sorted(index, messages.entries, groups, ptr.get());
  } else {
    sort_by_group(index, messages.entries, groups, ptr.get(), order.get());
    pass.order = order.get();
  }
  pass.ptr = ptr.get();
  run(messages, pass, groups);
}

// An ordinary product, whose kernel keeps each row in registers.
void multiply(const Messages& messages, void* out) {
  const auto ptr = scratch<int64_t>(messages.rows + 1);
  pointers_from_sorted(messages.row, messages.entries, messages.rows, ptr.get());
  const SpmmShape shape{ptr.get(),        messages.column,  messages.rows,
                        messages.columns, messages.entries, 1,
                        messages.width};
  spmm({Reduce::Sum, messages.dtype, messages.input, nullptr, out, nullptr}, shape,
       messages.values);
}

}  // namespace

void reduce_messages(const Messages& messages, double limit, void* out) {
  if (messages.width == 0) return;
  const bool is_plain = messages.reduce == Reduce::Sum && !messages.add && !messages.layer;
  if (is_plain && messages.rows_are_sorted) return multiply(messages, out);
  run_by_group(messages, {Target::Result, nullptr, nullptr, limit, nullptr, nullptr, out},
               messages.row, messages.rows, messages.rows_are_sorted);
}

void reduce_messages_backward(const Messages& messages, const void* out_grad,
                              const MessageGradients& gradients) {
  // Worked out again, since a result that was rounded to 16 bits equals none of its messages.
  Scratch<char> result;
  if (has_winner(messages.reduce)) {
    result = scratch<char>(messages.rows, messages.width, size_of(messages.dtype));
    reduce_messages(messages, NAN, result.get());
  }
  const auto pass = [&](Target target, void* out) {
    return MessagePass{target, nullptr, nullptr, 0, out_grad, result.get(), out};
  };
  if (gradients.values) run(messages, pass(Target::Values, gradients.values), messages.entries);
  run_by_group(messages, pass(Target::Relation, gradients.relation), messages.layer,
               messages.layers);
  run_by_group(messages, pass(Target::Input, gradients.input), messages.column, messages.columns);
}

}  // namespace opwheel::kernels
