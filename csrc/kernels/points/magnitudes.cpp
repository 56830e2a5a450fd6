#include "kernels/points/magnitudes.h"

#include <cmath>

#include "kernels/common/simd.h"

namespace opwheel::kernels {

Magnitudes magnitudes_of(DType dtype, const void* values, int64_t count) {
  Magnitudes found{};
  visit_wide_floating(dtype, [&](auto element) {
    using T = decltype(element);
    // Without the sign, bits order as magnitudes do, and NaN comes last.
    using Bits = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
    constexpr Bits kMagnitude = std::numeric_limits<Bits>::max();
    Bits below_smallest = bit_cast<Bits>(static_cast<T>(INFINITY)) - 1, largest = 0;
    for (int64_t i = 0; i < count; ++i) {
      const Bits bits = bit_cast<Bits>(static_cast<const T*>(values)[i]) & kMagnitude;
      below_smallest = min<Bits>(below_smallest, (bits - 1) & kMagnitude);  // 0 wraps around
      largest = max(largest, bits);
    }
    found = {bit_cast<T>(below_smallest + 1), bit_cast<T>(largest)};
  });
  return found;
}

}  // namespace opwheel::kernels
