#include "kernels/common/times_i.h"

#include "kernels/common/parallel.h"

namespace opwheel::kernels {

void add_times_i(DType dtype, int64_t count, const void* first, int sign, const void* second,
                 void* out) {
  visit_wide_floating(dtype, [&](auto element) {
    using T = decltype(element);
    parallel_for(count, 2, [=](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        add_one_times_i(i, static_cast<const T*>(first), sign, static_cast<const T*>(second),
                        static_cast<T*>(out));
      }
    });
  });
}

}  // namespace opwheel::kernels
