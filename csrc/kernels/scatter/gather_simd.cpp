#include "kernels/common/simd.h"
#include "kernels/scatter/gather.h"

namespace opwheel::kernels {

template <>
void copy_wide_rows<kIsa>(const char* from, const int64_t* index, int64_t count, int64_t bytes,
                          bool is_sorted, char* to) {
  constexpr int64_t kAhead = 8, kLine = kCacheLineBytes, kMostFetched = 8 * kLine;
  const auto copy_line = [](const char* source, char* target) {
    for (int k = 0; k < kLine; k += kVectorBytes) {
      Vec<int32_t, kLanes<int32_t>> part;
      __builtin_memcpy(&part, source + k, sizeof part);
      __builtin_memcpy(target + k, &part, sizeof part);
    }
  };
  for (int64_t i = 0; i < count; ++i, to += bytes) {
    for (int64_t k = 0; !is_sorted && i + kAhead < count && k < min(bytes, kMostFetched);
         k += kLine) {
      __builtin_prefetch(from + index[i + kAhead] * bytes + k);
    }
    const char* const row = from + index[i] * bytes;
    for (int64_t k = 0; k < bytes - kLine; k += kLine) copy_line(row + k, to + k);
    copy_line(row + bytes - kLine, to + bytes - kLine);
  }
}

}  // namespace opwheel::kernels
