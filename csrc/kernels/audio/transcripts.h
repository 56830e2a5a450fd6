// A batch of label sequences, each for some of the frames of its example.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

#include "kernels/common/portable.h"

namespace opwheel::kernels {

constexpr double kLogOfZero = -std::numeric_limits<double>::infinity();
// Device code may not refer to the constant itself.
OPWHEEL_PORTABLE inline double impossible() { return kLogOfZero; }

struct Transcripts {
  int64_t examples, frames, width, classes, blank;
  const int64_t* targets;  // [examples, width]; what follows an example's labels is not read
  const int64_t *frame_counts, *label_counts;
  // CTC gives each label a frame, and puts a blank between equal ones. A transducer gives a frame
  // any count of labels, and then a blank.
  bool is_ctc;

  OPWHEEL_PORTABLE const int64_t* labels_of(int64_t example) const {
    return targets + example * width;
  }
};

OPWHEEL_PORTABLE inline bool is_repeat(const int64_t* labels, int64_t i) {
  return i > 0 && labels[i] == labels[i - 1];
}

OPWHEEL_PORTABLE inline int64_t frames_for_ctc(const int64_t* labels, int64_t count) {
  int64_t frames = count;
  for (int64_t i = 0; i < count; ++i) frames += is_repeat(labels, i);
  return frames;
}

struct Misfit {
  enum class Kind { None, FrameCount, LabelCount, Label, Blank, TooLong } kind;
  int64_t position;  // of a label
};

OPWHEEL_PORTABLE inline Misfit misfit_of(const Transcripts& batch, int64_t example) {
  using Kind = Misfit::Kind;
  const int64_t frames = batch.frame_counts[example], count = batch.label_counts[example];
  if (frames < (batch.is_ctc ? 0 : 1) || frames > batch.frames) return {Kind::FrameCount, 0};
  if (count < 0 || count > batch.width) return {Kind::LabelCount, 0};
  const int64_t* const labels = batch.labels_of(example);
  for (int64_t i = 0; i < count; ++i) {
    if (labels[i] < 0 || labels[i] >= batch.classes) return {Kind::Label, i};
    if (batch.is_ctc && labels[i] == batch.blank) return {Kind::Blank, i};
  }
  return {batch.is_ctc && frames_for_ctc(labels, count) > frames ? Kind::TooLong : Kind::None, 0};
}

bool transcripts_fit(const Transcripts& batch);

}  // namespace opwheel::kernels
