#include "kernels/common/simd.h"
#include "kernels/scatter/gather.h"

namespace opwheel::kernels {

template <>
void copy_wide_rows<kIsa>(const char* from, const int64_t* index, int64_t count, int64_t bytes,
                          bool is_sorted, char* to) {
  constexpr int64_t kAhead = 8, kLine = kCacheLineBytes, kMostFetched = 8 * kLine;
  const auto copy_line = [](const char* source, char* target) {
    // GCC for ARM would take general registers for a memcpy.
    typedef int32_t Part __attribute__((vector_size(kVectorBytes), aligned(1), may_alias));
    for (int k = 0; k < kLine; k += kVectorBytes) {
      *reinterpret_cast<Part*>(target + k) = *reinterpret_cast<const Part*>(source + k);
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
