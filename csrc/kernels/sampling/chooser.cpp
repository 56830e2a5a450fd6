#include "kernels/sampling/chooser.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace opwheel::kernels::sampling {
namespace {

// Up to here, looking through the earlier draws beats a hash table.
constexpr int64_t kFewDraws = 32;

}  // namespace

// Floyd's method: a draw from [0, last] that repeats an earlier one becomes `last`.
void Chooser::uniform(int64_t n, int64_t count, bool replace, Random& random, int64_t* out) {
  if (replace) {
    for (int64_t i = 0; i < count; ++i) out[i] = random.below(n);
  } else if (n <= 64) {
    uint64_t taken = 0;
    for (int64_t last = n - count; last < n; ++last) {
      const int64_t drawn = random.below(last + 1), chosen = taken >> drawn & 1 ? last : drawn;
      taken |= uint64_t{1} << chosen;
      *out++ = chosen;
    }
  } else if (count <= kFewDraws) {
    for (int64_t i = 0, last = n - count; i < count; ++i, ++last) {
      const int64_t drawn = random.below(last + 1);
      out[i] = std::find(out, out + i, drawn) == out + i ? drawn : last;
    }
  } else {
    many_distinct(n, count, random, out);
  }
}

void Chooser::many_distinct(int64_t n, int64_t count, Random& random, int64_t* out) {
  int bits = 1;
  while ((int64_t{1} << bits) < 2 * count) ++bits;
  seen_.assign(size_t{1} << bits, -1);
  const auto try_to_take = [&](int64_t number) {
    size_t at = number * uint64_t{0x9e3779b97f4a7c15} >> (64 - bits);
    for (; seen_[at] >= 0; at = (at + 1) & (seen_.size() - 1)) {
      if (seen_[at] == number) return false;
    }
    *out++ = seen_[at] = number;
    return true;
  };
  for (int64_t last = n - count; last < n; ++last) {
    if (!try_to_take(random.below(last + 1))) try_to_take(last);
  }
}

void Weights::sum_up() {
  const double largest = *std::max_element(values.begin(), values.end());
  sums.resize(largest == 0 ? 0 : values.size());
  double total = 0;
  for (size_t i = 0; i < sums.size(); ++i) sums[i] = total += values[i] / largest;
}

// Draws that skip what is taken are draws among the rest. Where a few weights hold most of the sum
// they keep repeating, and keys finish the job. Meanwhile, a weight that is taken is negative.
bool Chooser::weighted(Weights& weights, int64_t count, bool replace, Random& random,
                       int64_t* out) {
  auto& [values, sums] = weights;
  const int64_t n = values.size();
  if (sums.empty()) {
    if (!replace) uniform(n, count, false, random, out);
    return !replace;
  }
  int64_t found = 0;
  for (int64_t tries = 0; found < count && (replace || tries < 3 * count + 8); ++tries) {
    const double point = random.uniform() * sums.back();
    const int64_t drawn = std::upper_bound(sums.begin(), sums.end(), point) - sums.begin();
    if (drawn == n || values[drawn] < 0) continue;
    if (!replace) values[drawn] = -values[drawn];
    out[found++] = drawn;
  }
  if (found < count) by_keys(values, count - found, random, out + found);
  for (int64_t i = 0; i < found; ++i) values[out[i]] = std::abs(values[out[i]]);
  return true;
}

// The largest logarithms, each with Gumbel noise, are such a sample.
void Chooser::by_keys(const std::vector<double>& weights, int64_t count, Random& random,
                      int64_t* out) {
  keys_.clear();
  for (size_t i = 0; i < weights.size(); ++i) {
    if (weights[i] < 0) continue;
    const double noise = random.uniform();
    keys_.push_back(
        {std::log(weights[i]) - std::log(-std::log(noise)), noise, static_cast<int64_t>(i)});
  }
  std::partial_sort(keys_.begin(), keys_.begin() + count, keys_.end(), [](Key a, Key b) {
    return std::tie(a.key, a.tie, a.number) > std::tie(b.key, b.tie, b.number);
  });
  for (int64_t i = 0; i < count; ++i) out[i] = keys_[i].number;
}

}  // namespace opwheel::kernels::sampling
