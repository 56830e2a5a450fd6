// Draws some of the numbers from 0 up to n.
#pragma once

#include <vector>

#include "kernels/common/random.h"

namespace opwheel::kernels::sampling {

// Each is finite and not negative, and there is at least one.
struct Weights {
  // Once the values are set, and before any draw.
  void sum_up();

  std::vector<double> values;
  std::vector<double> sums;  // running ones, in units of the largest; none if all are 0
};

// It keeps its scratch memory between draws, so each thread has one. Each method writes `count`
// numbers to `out`. Without replacement, that is at most n.
class Chooser {
 public:
  void uniform(int64_t n, int64_t count, bool replace, Random& random, int64_t* out);

  // By `weights`, which it leaves as they were. Without replacement, each draw is among those that
  // are left, and those of weight 0 come last. With it, some weight must be positive, or this gives
  // false.
  bool weighted(Weights& weights, int64_t count, bool replace, Random& random, int64_t* out);

 private:
  void many_distinct(int64_t n, int64_t count, Random& random, int64_t* out);
  void by_keys(const std::vector<double>& weights, int64_t count, Random& random, int64_t* out);

  struct Key {
    double key, tie;
    int64_t number;
  };

  std::vector<int64_t> seen_;
  std::vector<Key> keys_;
};

}  // namespace opwheel::kernels::sampling
