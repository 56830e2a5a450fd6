#include "kernels/common/compress.h"
#include "kernels/points/selection.h"

namespace opwheel::kernels {
namespace {

constexpr int N = kLanes<int32_t>;

struct Sides {
  int64_t below;
  // The nearest keys on either side. A side without keys gets the furthest of the other.
  int32_t highest_below, lowest_of_rest;
};

inline Sides sides_of(const int32_t* keys, int64_t count, int32_t pivot) {
  Vec<int32_t, N> below{};
  // Without a sign, the gaps of the keys below the pivot wrap to the top.
  Vec<uint32_t, N> widest{}, narrowest = ~widest;
  for (int64_t i = 0; i < count; i += N) {
    const auto some = load<N>(keys + i);
    const auto gaps = bit_cast<Vec<uint32_t, N>>(some - pivot);
    below -= some < pivot;
    widest = max(widest, gaps), narrowest = min(narrowest, gaps);
  }
  return {sum_of<int32_t, N>(below), static_cast<int32_t>(pivot + highest_of<uint32_t>(widest)),
          static_cast<int32_t>(pivot + lowest_of<uint32_t>(narrowest))};
}

// The `wanted`th lowest key, and how many that equal it are wanted, or 0 for all of them.
struct Cut {
  int32_t key;
  int64_t ties;
};

Cut cut_at(const int32_t* keys, int64_t count, int64_t wanted) {
  // Guesses suit smooth data. Halving the range of the bits ends any search in 32 steps.
  constexpr int kGuesses = 8;
  const Sides all = sides_of(keys, count, INT32_MIN);
  int32_t low = all.lowest_of_rest, high = all.highest_below;
  int64_t below_low = 0, up_to_high = count;
  for (int step = 0; low < high; ++step) {
    const float from = bit_cast<float>(flip_negatives(low));
    const float to = bit_cast<float>(flip_negatives(high));
    const float share = (wanted - below_low - 0.5f) / (up_to_high - below_low - 1);
    const int32_t guess = step < kGuesses || step % 2
                              ? flip_negatives(bit_cast<int32_t>(from + (to - from) * share))
                              : (low >> 1) + (high >> 1) + 1;
    const Sides sides = sides_of(keys, count, min(max(guess, low + 1), high));
    if (sides.below == wanted) return {sides.highest_below, 0};
    const bool is_too_low = sides.below < wanted;
    low = is_too_low ? sides.lowest_of_rest : low;
    below_low = is_too_low ? sides.below : below_low;
    high = is_too_low ? high : sides.highest_below;
    up_to_high = is_too_low ? up_to_high : sides.below;
  }
  return {low, wanted - below_low};
}

}  // namespace

template <>
void put_lowest_first<kIsa>(int32_t* keys, int32_t* places, int64_t count, int64_t low_count) {
  const Cut cut = cut_at(keys, count, low_count);
  for (int64_t i = 0, ties = cut.ties; ties > 0; ++i) {
    const bool is_tie = keys[i] == cut.key;
    keys[i] -= is_tie, ties -= is_tie;
  }
  const int32_t limit = cut.key - (cut.ties > 0);
  // Neither part overtakes the reading, and the keys hold the high one meanwhile.
  int32_t *low = places, *high = keys;
  for (int64_t i = 0; i < count; i += N) {
    const unsigned goes_low = bits_of(load<N>(keys + i) <= limit);
    const auto some = load<N>(places + i);
    low += append_lanes<int32_t>(goes_low, some, low);
    high += append_lanes<int32_t>(goes_low ^ ((1u << N) - 1), some, high);
  }
  __builtin_memcpy(low, keys, (high - keys) * sizeof(int32_t));
}

// The lowest keys mostly fall into different groups, so the groups' minima can stand for all.
template <>
int32_t limit_for_lowest<kIsa>(const int32_t* keys, int64_t count, int64_t wanted,
                               int32_t* workspace) {
  const int64_t groups = (3 * wanted / kKeysPerStep + 1) * kKeysPerStep;
  if (count < 4 * groups) return cut_at(keys, count, wanted).key;
  for (int64_t group = 0; group < groups; group += N) {
    auto lowest = load<N>(keys + group);
    for (int64_t i = group + groups; i < count; i += groups)
      lowest = min(lowest, load<N>(keys + i));
    store<N>(workspace + group, lowest);
  }
  return cut_at(workspace, groups, wanted).key;
}

template <>
int64_t places_at_most<kIsa>(const int32_t* keys, int64_t count, int32_t limit, int32_t* places) {
  // Most steps have none. Those that have some are listed first, so that no branch is missed.
  constexpr int64_t kStepsTogether = 64;
  int32_t* next = places;
  for (int64_t first = 0; first < count; first += kStepsTogether * kKeysPerStep) {
    int32_t starts[kStepsTogether];
    int found = 0;
    for (int64_t i = first; i < min(first + kStepsTogether * kKeysPerStep, count);
         i += kKeysPerStep) {
      auto lowest = load<N>(keys + i);
      for (int k = N; k < kKeysPerStep; k += N) lowest = min(lowest, load<N>(keys + i + k));
      starts[found] = static_cast<int32_t>(i);
      found += any(lowest <= limit);
    }
    for (int step = 0; step < found; ++step) {
      for (int32_t i = starts[step]; i < starts[step] + kKeysPerStep; i += N) {
        next += append_numbers(bits_of(load<N>(keys + i) <= limit), i, next);
      }
    }
  }
  return next - places;
}

template <>
void count_lower<kIsa>(const int32_t* keys, int64_t count, int32_t* ranks) {
  for (int64_t i = 0; i < count; i += 2 * N) {
    const auto first = load<N>(keys + i), second = load<N>(keys + i + N);
    Vec<int32_t, N> first_ranks{}, second_ranks{};
    for (int64_t other = 0; other < count; ++other) {
      first_ranks -= keys[other] < first, second_ranks -= keys[other] < second;
    }
    store<N>(ranks + i, first_ranks), store<N>(ranks + i + N, second_ranks);
  }
}

}  // namespace opwheel::kernels
