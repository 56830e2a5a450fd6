// Random numbers for kernels. Each item of work has a stream of its own, so results do not depend
// on which thread or device does it.
#pragma once

#include <cstdint>

#include "kernels/common/high_product.h"

namespace opwheel::kernels {

// SplitMix64.
class Random {
 public:
  OPWHEEL_PORTABLE Random(uint64_t seed, uint64_t stream) : state_(mix(mix(seed) + stream)) {}

  // In [0, limit).
  OPWHEEL_PORTABLE int64_t below(int64_t limit) {
    return static_cast<int64_t>(high_product(next(), limit));
  }

  // In [0, 1).
  OPWHEEL_PORTABLE double uniform() { return static_cast<double>(next() >> 11) * 0x1p-53; }

  // As if that many numbers had been drawn.
  OPWHEEL_PORTABLE void skip(uint64_t draws) { state_ += draws * kStep; }

 private:
  static constexpr uint64_t kStep = 0x9e3779b97f4a7c15;

  OPWHEEL_PORTABLE static uint64_t mix(uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

  OPWHEEL_PORTABLE uint64_t next() { return mix(state_ += kStep); }

  uint64_t state_;
};

}  // namespace opwheel::kernels
