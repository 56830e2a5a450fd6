// forced_align.
#include "kernels/audio/align.h"
#include "ops/checks.h"
#include "ops/table_lines.h"
#include "ops/tensors.h"
#include "ops/transcripts.h"

namespace opwheel::ops {
namespace {

std::tuple<Tensor, Tensor> forced_align(const Tensor& log_probs, const Tensor& targets,
                                        const Tensor& input_lengths, const Tensor& target_lengths,
                                        int64_t blank) {
  check_floating("log_probs", log_probs);
  check_rank("log_probs", log_probs, 3);
  const CheckedTranscripts transcripts({true, "log_probs", "input_lengths"}, log_probs, targets,
                                       input_lengths, target_lengths, blank);
  if (targets.dtype() == DType::Int32) check_between("blank", blank, 0, INT32_MAX);
  const Tensor values = dense(log_probs, wide(log_probs.dtype()));
  const Shape shape = {log_probs.size(0), log_probs.size(1)};
  const Tensor paths = allocate(shape, DType::Int64), scores = allocate(shape, values.dtype());
  if (paths.numel() > 0) {
    OPWHEEL_KERNEL(forced_align)({transcripts.for_kernel(), values.dtype(), values.data(),
                                  data_of<int64_t>(paths), scores.data()});
  }
  return {dense(paths, targets.dtype()), dense(scores, log_probs.dtype())};
}

// The scores are gathered from log_probs, and then zeroed in the padding.
#define FRAME_NUMBERS "aten.cumsum(aten.ones_like(result0), 1)"
#define PLACES "aten.unsqueeze(aten.type_as(result0, " FRAME_NUMBERS "), 2)"
#define LESS_PADDING(scores)                                          \
  "aten.masked_fill.Scalar(" scores ", aten.gt.Tensor(" FRAME_NUMBERS \
  ", "                                                                \
  "aten.unsqueeze(input_lengths, 1)), 0)"
#define ARGUMENTS \
  "(Tensor log_probs, Tensor targets, Tensor input_lengths, Tensor target_lengths, int blank"

constexpr void add_ops(TableLines& table) {
  table
      .op<forced_align>("opwheel::forced_align" ARGUMENTS "=0) -> (Tensor, Tensor)",
                        {{"log_probs", "aten.scatter.src(aten.zeros_like(log_probs), 2, " PLACES
                                       ", aten.unsqueeze(" LESS_PADDING("grad1") ", 2))"}})
      .tangent("log_probs",
               LESS_PADDING("aten.squeeze.dim(aten.gather(log_probs.tangent, 2, " PLACES "), 2)"))
      .gives("paths, scores",
             "The likeliest CTC path of each row of targets through log_probs [batch, frames, "
             "classes]: a label and its log probability for each frame.");

  table.alias("torchaudio::forced_align" ARGUMENTS ") -> (Tensor, Tensor)",
              "forced_align(log_probs, targets, input_lengths, target_lengths, blank)");
}

}  // namespace

extern constexpr OpFile forced_align_ops = op_file<add_ops>;

}  // namespace opwheel::ops
