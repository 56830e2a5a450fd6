// What joins two real products into a complex one.
#pragma once

#include "kernels/common/dtype.h"
#include "kernels/common/portable.h"

namespace opwheel::kernels {

// out = first + sign * i * second, for `count` complex numbers whose parts are of `dtype`. `first`
// may be `out`, or null for zeros.
void add_times_i(DType dtype, int64_t count, const void* first, int sign, const void* second,
                 void* out);

template <class T>
OPWHEEL_PORTABLE inline void add_one_times_i(int64_t at, const T* first, int sign, const T* second,
                                             T* out) {
  out[2 * at] = (first ? first[2 * at] : 0) - sign * second[2 * at + 1];
  out[2 * at + 1] = (first ? first[2 * at + 1] : 0) + sign * second[2 * at];
}

}  // namespace opwheel::kernels
