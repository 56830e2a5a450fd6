// The likeliest path through CTC's lattice, by Viterbi's algorithm in float64.
//
// Note [Pairs of states]
// Pair i is the blank before label i, and that label. The last pair has only its blank. In a frame,
// the blank may be entered from the label before it. The label may be entered from the better of
// those two, or from the blank alone if it repeats. So two bits record a pair's choices. Where
// scores tie, a path stays in its state, or else takes the shorter step.
#pragma once

#include <cfloat>

#include "kernels/audio/transcripts.h"
#include "kernels/common/cpu.h"
#include "kernels/common/dtype.h"

namespace opwheel::kernels {

struct Aligning {
  Transcripts batch;
  DType dtype;            // float32 or float64
  const void* log_probs;  // [examples, frames, classes]
  int64_t* paths;         // [examples, frames]
  void* scores;           // likewise
};

// The choices of 8 pairs in one frame, a bit for each.
struct Choices {
  uint8_t blank_entered, label_entered;
};
constexpr int kPairsPerGroup = 8;

OPWHEEL_PORTABLE inline int64_t groups_for(int64_t labels) { return labels / kPairsPerGroup + 1; }

// The pairs that a whole path can be in at frame t, or a few more.
struct Band {
  OPWHEEL_PORTABLE Band(int64_t t, int64_t frames, int64_t labels)
      : first(labels > frames - t ? labels - (frames - t) : 0), last(t < labels ? t : labels) {}

  int64_t first, last;  // both included
};

// With this, a state that no path has reached keeps the score of the impossible.
OPWHEEL_PORTABLE inline double as_score(double log_prob) {
  return log_prob <= DBL_MAX ? log_prob : log_prob > 0 ? DBL_MAX : impossible();
}

// Writes an example's results. `choices` has `groups` for each frame.
template <class T>
OPWHEEL_PORTABLE void trace_back(const Aligning& problem, int64_t example, const Choices* choices,
                                 int64_t groups, bool ends_in_label) {
  const Transcripts& batch = problem.batch;
  const int64_t* const labels = batch.labels_of(example);
  int64_t pair = batch.label_counts[example];
  // The first frame at which the pair's blank can be reached. Where every path is impossible, the
  // choices tell nothing, and this keeps the path a legal one.
  int64_t earliest = frames_for_ctc(labels, pair);
  bool is_label = false;
  const auto go_to_label_before = [&] {
    earliest -= 1 + is_repeat(labels, --pair);
    is_label = true;
  };
  if (ends_in_label) go_to_label_before();

  for (int64_t t = batch.frames; t-- > 0;) {
    const int64_t at = example * batch.frames + t;
    const bool is_padding = t >= batch.frame_counts[example];
    const int64_t chosen = is_label && !is_padding ? labels[pair] : batch.blank;
    problem.paths[at] = chosen;
    static_cast<T*>(problem.scores)[at] =
        is_padding ? 0 : static_cast<const T*>(problem.log_probs)[at * batch.classes + chosen];
    if (is_padding || t == 0) continue;

    const Choices own = choices[t * groups + pair / kPairsPerGroup];
    const int bit = 1 << pair % kPairsPerGroup;
    const bool leaves_blank = (own.blank_entered & bit) || t == earliest;
    if (!is_label) {
      if (leaves_blank) go_to_label_before();
    } else if ((own.label_entered & bit) || t == earliest + is_repeat(labels, pair)) {
      is_label = false;
      if (leaves_blank && !is_repeat(labels, pair)) go_to_label_before();
    }
  }
}

void forced_align(const Aligning& problem);

// One example's scores, for whole groups of pairs.
struct PairScores {
  double *blank, *label;  // label[-1] is there too
  const double* barrier;  // impossible for a label that repeats, else 0
  const int64_t* slots;   // where each label's score is among those of a frame
};

// Takes the groups [first, last) through one frame.
template <Isa>
void advance_pairs(const PairScores& scores, const double* of_frame, double of_blank, int64_t first,
                   int64_t last, Choices* choices);

}  // namespace opwheel::kernels
