#include "kernels/audio/align.h"
#include "kernels/common/simd.h"

namespace opwheel::kernels {

// See Note [Pairs of states]. From the last pair down, so that each reads the old label before it.
template <>
void advance_pairs<kIsa>(const PairScores& scores, const double* of_frame, double of_blank,
                         int64_t first, int64_t last, Choices* choices) {
  constexpr int N = kLanes<double>;
  const auto [blanks, labels, barrier, slots] = scores;
  for (int64_t group = last; group-- > first;) {
    unsigned blanks_entered = 0, labels_entered = 0;
    OPWHEEL_UNROLL
    for (int part = kPairsPerGroup - N; part >= 0; part -= N) {
      const int64_t i = group * kPairsPerGroup + part;
      const auto blank = load<N>(blanks + i), label = load<N>(labels + i);
      const auto before = load<N>(labels + i - 1);
      const auto entry = max(before + load<N>(barrier + i), blank);
      Vec<double, N> of_labels{};
      OPWHEEL_UNROLL
      for (int k = 0; k < N; ++k) of_labels[k] = of_frame[slots[i + k]];
      blanks_entered |= bits_of(before > blank) << part;
      labels_entered |= bits_of(entry > label) << part;
      store<N>(blanks + i, max(before, blank) + of_blank);
      store<N>(labels + i, max(entry, label) + of_labels);
    }
    choices[group] = {static_cast<uint8_t>(blanks_entered), static_cast<uint8_t>(labels_entered)};
  }
}

}  // namespace opwheel::kernels
