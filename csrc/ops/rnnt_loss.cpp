// rnnt_loss.
#include <cmath>

#include "kernels/audio/transducer.h"
#include "ops/checks.h"
#include "ops/table_lines.h"
#include "ops/tensors.h"
#include "ops/transcripts.h"

namespace opwheel::ops {
namespace {

struct Call {
  const Tensor &logits, &targets, &logit_lengths, &target_lengths;
  int64_t blank;
  double clamp;
  bool fused_log_softmax;
};

// The costs, and if it is wanted their gradient, times `out_grad` if that is given.
std::pair<Tensor, OptionalTensor> run(const Call& call, bool wants_gradient,
                                      const OptionalTensor& out_grad = {}) {
  const Tensor& logits = call.logits;
  check_floating("logits", logits);
  check_rank("logits", logits, 4);
  if (std::isnan(call.clamp)) fail("clamp must be a number, but is nan");
  const CheckedTranscripts transcripts({false, "logits", "logit_lengths"}, logits, call.targets,
                                       call.logit_lengths, call.target_lengths, call.blank);
  check_shape("logits", logits, with_size(logits.shape(), 2, call.targets.size(1) + 1));
  const Shape per_example = {logits.size(0)};
  OptionalTensor scales;
  if (out_grad)
    scales = dense(checked_grad(*out_grad, per_example, logits.dtype()), DType::Float64);

  const Tensor values = dense(logits), costs = allocate(per_example, DType::Float64);
  const OptionalTensor gradient = allocate_if(wants_gradient, logits.shape(), logits.dtype());
  if (logits.size(0) > 0) {
    OPWHEEL_KERNEL(transducer_loss)(
        {transcripts.for_kernel(), logits.dtype(), values.data(), call.fused_log_softmax,
         call.clamp, data_or_null<double>(scales), data_of<double>(costs), data_or_null(gradient)});
  }
  return {dense(costs, logits.dtype()), gradient};
}

#define PARAMETERS                                                          \
  const Tensor &logits, const Tensor &targets, const Tensor &logit_lengths, \
      const Tensor &target_lengths, int64_t blank, double clamp, bool fused_log_softmax
#define CALL {logits, targets, logit_lengths, target_lengths, blank, clamp, fused_log_softmax}

Tensor rnnt_loss(PARAMETERS) { return run(CALL, false).first; }

// It sums the lattice again, so that nothing as large as the logits is kept in between.
Tensor rnnt_loss_backward(const Tensor& out_grad, PARAMETERS) {
  return *run(CALL, true, out_grad).second;
}

std::tuple<Tensor, Tensor> rnnt_loss_with_gradient(PARAMETERS) {
  const auto [costs, gradient] = run(CALL, true);
  return {costs, *gradient};
}

#define TENSORS "Tensor logits, Tensor targets, Tensor logit_lengths, Tensor target_lengths, "
#define OURS TENSORS "int blank=-1, float clamp=-1.0, bool fused_log_softmax=True)"
#define UPSTREAM TENSORS "int blank, float clamp, bool fused_log_softmax)"
#define NAMES "logits, targets, logit_lengths, target_lengths, blank, clamp, fused_log_softmax)"

constexpr void add_ops(TableLines& table) {
  table
      .op<rnnt_loss>("opwheel::rnnt_loss(" OURS " -> Tensor",
                     {{"logits", "_rnnt_loss_backward(grad, " NAMES}})
      .gives("costs",
             "The RNN transducer loss of each example, from logits [batch, frames, labels + 1, "
             "classes]. A negative blank counts from the end, and a clamp above 0 bounds the "
             "gradient.");
  table.op<rnnt_loss_backward>("opwheel::_rnnt_loss_backward(Tensor out_grad, " OURS " -> Tensor",
                               {{"out_grad, logits", "unsupported"}});
  table.op<rnnt_loss_with_gradient>("opwheel::_rnnt_loss_with_gradient(" OURS
                                    " -> (Tensor, Tensor)",
                                    {{"logits", "_rnnt_loss_backward(grad0, " NAMES}});

  table.aliases({"torchaudio::rnnt_loss(" UPSTREAM " -> (Tensor, Tensor?)",
                 "torchaudio::rnnt_loss_forward(" UPSTREAM " -> (Tensor, Tensor)"},
                "_rnnt_loss_with_gradient(" NAMES);
}

}  // namespace

extern constexpr OpFile rnnt_loss_ops = op_file<add_ops>;

}  // namespace opwheel::ops
