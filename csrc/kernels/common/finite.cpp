#include "kernels/common/finite.h"

#include <algorithm>
#include <cmath>

namespace opwheel::kernels {

bool all_finite(DType dtype, const void* values, int64_t count) {
  bool finite = true;
  visit_wide_floating(dtype, [&](auto element) {
    using T = decltype(element);
    const T* first = static_cast<const T*>(values);
    finite = std::all_of(first, first + count, [](T value) { return std::isfinite(value); });
  });
  return finite;
}

}  // namespace opwheel::kernels
