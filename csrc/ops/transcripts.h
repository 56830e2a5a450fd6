// The labels and lengths that forced_align and rnnt_loss take.
#pragma once

#include <string_view>

#include "binding/tensor.h"
#include "kernels/audio/transcripts.h"

namespace opwheel::ops {

class CheckedTranscripts {
 public:
  struct Kind {
    bool is_ctc;
    // The arguments that are [examples, frames, ..., classes], and that count its frames.
    std::string_view scores, frame_counts;
  };

  // The rank of `scores` is checked already.
  CheckedTranscripts(const Kind& kind, const Tensor& scores, const Tensor& targets,
                     const Tensor& frame_counts, const Tensor& label_counts, int64_t blank);

  const kernels::Transcripts& for_kernel() const { return batch_; }

 private:
  void explain_misfit(const Kind& kind) const;

  Tensor targets_, frame_counts_, label_counts_;
  kernels::Transcripts batch_;
};

}  // namespace opwheel::ops
