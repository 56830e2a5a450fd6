#include "kernels/audio/align.h"

#include <vector>

#include "kernels/common/memory.h"
#include "kernels/common/parallel.h"

namespace opwheel::kernels {
namespace {

template <class T>
void align_example(const Aligning& problem, int64_t example) {
  const Transcripts& batch = problem.batch;
  const int64_t frames = batch.frame_counts[example], count = batch.label_counts[example];
  const int64_t* const labels = batch.labels_of(example);
  const int64_t groups = groups_for(count), pairs = groups * kPairsPerGroup;

  // A frame's scores are made ready for each class or for each label, whichever are fewer.
  const bool is_by_class = batch.classes <= count;
  std::vector<int64_t> slots(pairs);
  std::vector<double> of_frame(is_by_class ? batch.classes : count + 1), barrier(pairs);
  for (int64_t i = 0; i < count; ++i) {
    slots[i] = is_by_class ? labels[i] : i;
    if (is_repeat(labels, i)) barrier[i] = impossible();
  }
  std::vector<double> blank(pairs, impossible()), label(pairs + 1, impossible());
  blank[0] = 0;
  const PairScores scores{blank.data(), label.data() + 1, barrier.data(), slots.data()};
  const Scratch<Choices> choices = scratch<Choices>(frames, groups);

  const auto advance = OPWHEEL_FOR_CPU(advance_pairs);
  for (int64_t t = 0; t < frames; ++t) {
    const T* const row =
        static_cast<const T*>(problem.log_probs) + (example * batch.frames + t) * batch.classes;
    for (int64_t i = 0; i < (is_by_class ? batch.classes : count); ++i) {
      of_frame[i] = as_score(row[is_by_class ? i : labels[i]]);
    }
    const Band band(t, frames, count);
    advance(scores, of_frame.data(), as_score(row[batch.blank]), band.first / kPairsPerGroup,
            groups_for(band.last), &choices[t * groups]);
  }
  const bool ends_in_label = count > 0 && !(blank[count] > scores.label[count - 1]);
  trace_back<T>(problem, example, choices.get(), groups, ends_in_label);
}

}  // namespace

void forced_align(const Aligning& problem) {
  const Transcripts& batch = problem.batch;
  parallel_for(batch.examples, batch.frames * (batch.width + 8), [&](int64_t first, int64_t last) {
    visit_wide_floating(problem.dtype, [&](auto element) {
      for (int64_t i = first; i < last; ++i) align_example<decltype(element)>(problem, i);
    });
  });
}

}  // namespace opwheel::kernels
