// Draws some of the numbers from 0 up to n.
#pragma once

#include <vector>

#include "kernels/common/random.h"

namespace opwheel::kernels::sampling {

// It keeps its scratch memory between draws, so each thread has one. Each method writes `count`
// numbers to `out`. Without replacement, that is at most n.
class Chooser {
 public:
  void uniform(int64_t n, int64_t count, bool replace, Random& random, int64_t* out);

  // By `weights`, which it spoils. They are finite and not negative. Without replacement, each draw
  // is among those that are left, and those of weight 0 come last. With it, some weight must be
  // positive, or this gives false.
  bool weighted(std::vector<double>& weights, int64_t count, bool replace, Random& random,
                int64_t* out);

 private:
  void many_distinct(int64_t n, int64_t count, Random& random, int64_t* out);
  void by_keys(const std::vector<double>& weights, int64_t count, Random& random, int64_t* out);

  struct Key {
    double key, tie;
    int64_t number;
  };

  std::vector<int64_t> seen_;
  std::vector<double> sums_;
  std::vector<Key> keys_;
};

}  // namespace opwheel::kernels::sampling
