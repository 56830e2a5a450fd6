#include <algorithm>

#include "kernels/audio/align.h"
#include "kernels/cuda/entry.cuh"
#include "kernels/cuda/memory.cuh"
#include "kernels/cuda/warp.cuh"

namespace opwheel::kernels::cuda {
namespace {

constexpr int kMostThreads = 512;

struct Pair {
  double blank, label;
};

// A block takes an example, frame by frame, from one of two rows of pairs into the other. See Note
// [Pairs of states].
template <class T>
__global__ void align(Aligning problem, Pair* all_pairs, Choices* all_choices) {
  const Transcripts& batch = problem.batch;
  const int64_t groups = groups_for(batch.width), pitch = batch.width + 1;
  for (const int64_t example : each_block(batch.examples)) {
    const int64_t frames = batch.frame_counts[example], count = batch.label_counts[example];
    const int64_t* const labels = batch.labels_of(example);
    Pair* const rows = all_pairs + example * 2 * pitch;
    Choices* const choices = all_choices + example * batch.frames * groups;
    for (int64_t i = threadIdx.x; i < 2 * pitch; i += blockDim.x) {
      rows[i] = {i == 0 ? 0 : impossible(), impossible()};
    }
    __syncthreads();

    for (int64_t t = 0; t < frames; ++t) {
      const T* const row =
          static_cast<const T*>(problem.log_probs) + (example * batch.frames + t) * batch.classes;
      const Pair* const old = rows + t % 2 * pitch;
      const Band band(t, frames, count);
      for (int64_t i = band.first / kWarp * kWarp + threadIdx.x; i - lane() <= band.last;
           i += blockDim.x) {
        bool blank_entered = false, label_entered = false;
        if (i >= band.first && i <= band.last) {
          const Pair own = old[i];
          const double before = i > 0 ? old[i - 1].label : impossible();
          blank_entered = before > own.blank;
          const double best = blank_entered ? before : own.blank;
          const double entry = i < count && is_repeat(labels, i) ? own.blank : best;
          label_entered = entry > own.label;
          rows[(t + 1) % 2 * pitch + i] = {
              best + as_score(row[batch.blank]),
              (label_entered ? entry : own.label) + (i < count ? as_score(row[labels[i]]) : 0)};
        }
        const unsigned of_blanks = ballot(blank_entered), of_labels = ballot(label_entered);
        if (i % kPairsPerGroup == 0 && i <= band.last) {
          choices[t * groups + i / kPairsPerGroup] = {static_cast<uint8_t>(of_blanks >> lane()),
                                                      static_cast<uint8_t>(of_labels >> lane())};
        }
      }
      __syncthreads();
    }

    if (threadIdx.x == 0) {
      const Pair* const last = rows + frames % 2 * pitch + count;
      trace_back<T>(problem, example, choices, groups,
                    count > 0 && !(last->blank > last[-1].label));
    }
  }
}

}  // namespace

void forced_align(const Aligning& problem) {
  const Transcripts& batch = problem.batch;
  const Scratch<Pair> pairs(batch.examples, 2, batch.width + 1);
  const Scratch<Choices> choices(batch.examples, batch.frames, groups_for(batch.width));
  const int threads = std::min<int64_t>(divide_up(batch.width + 1, kWarp) * kWarp, kMostThreads);
  visit_wide_floating(problem.dtype, [&](auto element) {
    launch_blocks(align<decltype(element)>, batch.examples, threads, problem, pairs.get(),
                  choices.get());
  });
}
OPWHEEL_CUDA_TWIN(forced_align);

}  // namespace opwheel::kernels::cuda
