// Random numbers for kernels. Each item of work has a stream of its own, so results do not depend
// on which thread does it.
#pragma once

#include <cstdint>

namespace opwheel::kernels {

// SplitMix64.
class Random {
 public:
  Random(uint64_t seed, uint64_t stream) : state_(mix(mix(seed) + stream)) {}

  // In [0, limit).
  int64_t below(int64_t limit) {
    return static_cast<int64_t>((static_cast<__uint128_t>(next()) * limit) >> 64);
  }

  // In [0, 1).
  double uniform() { return static_cast<double>(next() >> 11) * 0x1p-53; }

 private:
  static uint64_t mix(uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

  uint64_t next() { return mix(state_ += 0x9e3779b97f4a7c15); }

  uint64_t state_;
};

}  // namespace opwheel::kernels
