// A loop for bodies that store where an index points.
#pragma once

#include <cstdint>

namespace opwheel::kernels {

// Calls `body(i, index[i])` for each i of [begin, end) in turn. It reads several indices at once,
// since a read may have to wait for the address of every store before it.
template <class Body>
[[gnu::always_inline]] inline void for_each_index(const int64_t* index, int64_t begin, int64_t end,
                                                  const Body& body) {
  for (; begin + 4 <= end; begin += 4) {
    const int64_t a = index[begin], b = index[begin + 1], c = index[begin + 2],
                  d = index[begin + 3];
    body(begin, a);
    body(begin + 1, b);
    body(begin + 2, c);
    body(begin + 3, d);
  }
  for (; begin < end; ++begin) body(begin, index[begin]);
}

}  // namespace opwheel::kernels
