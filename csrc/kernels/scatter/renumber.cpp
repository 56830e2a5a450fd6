#include "kernels/scatter/renumber.h"

#include <algorithm>

#include "kernels/common/memory.h"
#include "kernels/common/parallel.h"

namespace opwheel::kernels {

void renumber_groups(const GroupIndex& groups, int64_t* numbers) {
  const int64_t members = groups.members, width = groups.index_width();
  int bits = 1;
  while ((int64_t{1} << bits) < 2 * members) ++bits;
  const int64_t slots = int64_t{1} << bits;
  parallel_for(groups.index_batches() * width, 4 * members, [&](int64_t begin, int64_t end) {
    const auto firsts = scratch<int64_t>(slots);
    for (int64_t line = begin; line < end; ++line) {
      const int64_t start = line / width * members * width + line % width;
      const int64_t* const ids = groups.index + start;
      std::fill_n(firsts.get(), slots, -1);
      for (int64_t member = 0; member < members; ++member) {
        // Mixed twice, since ids often lie at even steps, and one product crowds those of some
        // steps.
        constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
        const int64_t id = ids[member * width];
        const uint64_t mixed = id * kGoldenRatio;
        int64_t slot = (mixed ^ mixed >> 32) * kGoldenRatio >> (64 - bits);
        while (firsts[slot] >= 0 && ids[firsts[slot] * width] != id)
          slot = (slot + 1) & (slots - 1);
        if (firsts[slot] < 0) firsts[slot] = member;
        numbers[start + member * width] = firsts[slot];
      }
    }
  });
}

}  // namespace opwheel::kernels
