#include "kernels/common/indices.h"
#include "kernels/common/simd.h"

namespace opwheel::kernels {

// Simple enough for the compiler to vectorise.
template <>
IndexSummary summarize_range<kIsa>(const int64_t* index, int64_t begin, int64_t end) {
  int64_t lowest = index[begin], highest = index[begin], falls = 0;
  for (int64_t i = max<int64_t>(begin, 1); i < end; ++i) {
    lowest = min(lowest, index[i]);
    highest = max(highest, index[i]);
    falls |= index[i] < index[i - 1];
  }
  return {lowest, highest, falls == 0};
}

}  // namespace opwheel::kernels
