// Picks the lowest of an array of floats, in vectors.
#pragma once

#include <cstdint>

#include "kernels/common/cpu.h"

namespace opwheel::kernels {

// Counts are multiples of this. A key is flip_negatives of the bits of a float.
constexpr int64_t kKeysPerStep = 16;
constexpr int32_t kInfiniteKey = 0x7f800000;

namespace {

// Makes the bits of floats order as their values do, and is its own inverse.
inline int32_t flip_negatives(int32_t bits) { return bits ^ ((bits >> 31) & INT32_MAX); }

}  // namespace

// Moves the places of the `low_count` lowest keys to the front, and spoils the keys. Both parts
// keep their order, and among equal keys the first go low.
template <Isa>
void put_lowest_first(int32_t* keys, int32_t* places, int64_t count, int64_t low_count);

// At least `wanted` keys are at most the result, and few more unless they tie or lie in a pattern.
// `workspace` is for `count` keys.
template <Isa>
int32_t limit_for_lowest(const int32_t* keys, int64_t count, int64_t wanted, int32_t* workspace);

// Lists where the keys are at most `limit`, and gives how many are. It has room for `count`.
template <Isa>
int64_t places_at_most(const int32_t* keys, int64_t count, int32_t limit, int32_t* places);

// ranks[i] gets how many of the keys are lower than key i. Both arrays go on to a multiple of 32.
template <Isa>
void count_lower(const int32_t* keys, int64_t count, int32_t* ranks);

}  // namespace opwheel::kernels
