#include "ops/transcripts.h"

#include "ops/checks.h"
#include "ops/tensors.h"

namespace opwheel::ops {

CheckedTranscripts::CheckedTranscripts(const Kind& kind, const Tensor& scores,
                                       const Tensor& targets, const Tensor& frame_counts,
                                       const Tensor& label_counts, int64_t blank)
    : targets_(as_int64("targets", targets)),
      frame_counts_(as_int64(kind.frame_counts, frame_counts)),
      label_counts_(as_int64("target_lengths", label_counts)) {
  const int64_t examples = scores.size(0), classes = scores.size(scores.dim() - 1);
  check_rank("targets", targets, 2);
  check_shape("targets", targets, {examples, targets.size(1)});
  check_shape(kind.frame_counts, frame_counts, {examples});
  check_shape("target_lengths", label_counts, {examples});
  if (classes == 0) fail(kind.scores, " must have a class, but has shape ", scores.shape());
  check_between("blank", blank, kind.is_ctc ? 0 : -classes, classes - 1);
  batch_ = {examples,
            scores.size(1),
            targets.size(1),
            classes,
            blank < 0 ? blank + classes : blank,
            data_of<int64_t>(targets_),
            data_of<int64_t>(frame_counts_),
            data_of<int64_t>(label_counts_),
            kind.is_ctc};
  if (!OPWHEEL_KERNEL(transcripts_fit)(batch_)) explain_misfit(kind);
}

void CheckedTranscripts::explain_misfit(const Kind& kind) const {
  using Misfit = kernels::Misfit::Kind;
  const Tensor targets = on_host(targets_), frame_counts = on_host(frame_counts_),
               label_counts = on_host(label_counts_);
  kernels::Transcripts batch = batch_;
  batch.targets = data_of<int64_t>(targets);
  batch.frame_counts = data_of<int64_t>(frame_counts);
  batch.label_counts = data_of<int64_t>(label_counts);
  for (int64_t i = 0; i < batch.examples; ++i) {
    const auto [misfit, position] = kernels::misfit_of(batch, i);
    const int64_t frames = batch.frame_counts[i], count = batch.label_counts[i];
    const int64_t* const labels = batch.labels_of(i);
    switch (misfit) {
      case Misfit::None: break;
      case Misfit::FrameCount:
        fail(kind.frame_counts, "[", i, "] is ", frames, ", but must be from ", kind.is_ctc ? 0 : 1,
             " to the ", batch.frames, " frames of ", kind.scores);
      case Misfit::LabelCount:
        fail("target_lengths[", i, "] is ", count, ", but must be from 0 to the ", batch.width,
             " columns of targets");
      case Misfit::Label:
        fail("targets", Shape{i, position}, " is ", labels[position], ", but ", kind.scores,
             " has ", batch.classes, " classes");
      case Misfit::Blank:
        fail("targets", Shape{i, position}, " is ", labels[position], ", which is the blank");
      case Misfit::TooLong:
        fail("targets[", i, "] needs ", kernels::frames_for_ctc(labels, count), " frames for its ",
             count, " labels and the blanks between equal ones, but ", kind.frame_counts, "[", i,
             "] is ", frames);
    }
  }
}

}  // namespace opwheel::ops
