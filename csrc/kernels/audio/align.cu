#include <algorithm>

#include "kernels/audio/align.h"
#include "kernels/cuda/entry.cuh"
#include "kernels/cuda/memory.cuh"
#include "kernels/cuda/warp.cuh"

namespace opwheel::kernels::cuda {
namespace {

constexpr int kMostThreads = 512;

// What a pair needs of one frame.
template <class T>
struct Frame {
  T blank, label;
  double label_before;  // for the first pair of a stripe
};

// A block takes an example, and a stripe of its pairs at a time through the frames. Each thread
// keeps one pair: see Note [Pairs of states]. `all_edges` has, for each frame, the score that the
// last label of a stripe entered it with.
template <class T>
__global__ void __launch_bounds__(kMostThreads, 1)
    align(Aligning problem, double* all_edges, Choices* all_choices) {
  __shared__ double labels_before[2][kMostThreads], last_blank, last_label;
  const Transcripts& batch = problem.batch;
  const int64_t groups = groups_for(batch.width);
  for (const int64_t example : each_block(batch.examples)) {
    const int64_t frames = batch.frame_counts[example], count = batch.label_counts[example];
    const int64_t* const labels = batch.labels_of(example);
    const T* const rows =
        static_cast<const T*>(problem.log_probs) + example * batch.frames * batch.classes;
    double* const edges = all_edges + example * batch.frames;
    Choices* const choices = all_choices + example * batch.frames * groups;

    for (int64_t first = 0; first <= count; first += blockDim.x) {
      const int64_t i = first + threadIdx.x, own_class = i < count ? labels[i] : batch.blank;
      const bool repeats = i < count && is_repeat(labels, i);
      // The pair is in the Band of the frames [i, own_end).
      const int64_t own_end = i <= count ? std::min(frames - count + i + 1, frames) : 0;
      const int64_t end = std::min(frames - count + first + blockDim.x + 1, frames);
      double blank = i == 0 ? 0 : impossible(), label = impossible();
      const auto load = [&](int64_t t) {
        const T* const row = rows + t * batch.classes;
        const bool is_edge = threadIdx.x == 0 && i > 0 && t < own_end;
        return Frame<T>{row[batch.blank], row[own_class], is_edge ? edges[t] : impossible()};
      };
      in_batches<8>({first, 1, end}, load, [&](int64_t t, const Frame<T>& frame) {
        labels_before[t & 1][threadIdx.x] = label;
        __syncthreads();
        if (threadIdx.x == blockDim.x - 1) edges[t] = label;
        bool blank_entered = false, label_entered = false;
        if (t >= i && t < own_end) {
          const double before =
              threadIdx.x == 0 ? frame.label_before : labels_before[t & 1][threadIdx.x - 1];
          blank_entered = before > blank;
          const double best = blank_entered ? before : blank, entry = repeats ? blank : best;
          label_entered = entry > label;
          blank = best + as_score(frame.blank);
          label = (label_entered ? entry : label) + (i < count ? as_score(frame.label) : 0);
        }
        const unsigned of_blanks = ballot(blank_entered), of_labels = ballot(label_entered);
        if (threadIdx.x % kPairsPerGroup == 0 && i <= count) {
          choices[t * groups + i / kPairsPerGroup] = {static_cast<uint8_t>(of_blanks >> lane()),
                                                      static_cast<uint8_t>(of_labels >> lane())};
        }
      });
      if (i == count) last_blank = blank;
      if (i == count - 1) last_label = label;
      __syncthreads();
    }

    if (threadIdx.x == 0) {
      trace_back<T>(problem, example, choices, groups, count > 0 && !(last_blank > last_label));
    }
    __syncthreads();
  }
}

}  // namespace

void forced_align(const Aligning& problem) {
  const Transcripts& batch = problem.batch;
  const Scratch<double> edges(batch.examples, batch.frames);
  const Scratch<Choices> choices(batch.examples, batch.frames, groups_for(batch.width));
  const int threads = std::min<int64_t>(divide_up(batch.width + 1, kWarp) * kWarp, kMostThreads);
  visit_wide_floating(problem.dtype, [&](auto element) {
    launch_blocks(align<decltype(element)>, batch.examples, threads, problem, edges.get(),
                  choices.get());
  });
}
OPWHEEL_CUDA_TWIN(forced_align);

}  // namespace opwheel::kernels::cuda
