#include "kernels/common/matrices.h"

#include <algorithm>

#include "kernels/common/parallel.h"

namespace opwheel::kernels {

void transpose_each(DType dtype, int64_t batches, int64_t rows, int64_t columns, const void* from,
                    void* to) {
  constexpr int64_t kSide = 128;
  const auto transpose_one = OPWHEEL_FOR_CPU(transpose_block);
  const int64_t across = (columns + kSide - 1) / kSide, down = (rows + kSide - 1) / kSide;
  const int64_t bytes = size_of(dtype), cost = std::min(rows, kSide) * std::min(columns, kSide);
  parallel_for(batches * down * across, cost, [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) {
      const int64_t start = block / (down * across) * rows * columns;
      const int64_t row = block / across % down * kSide, column = block % across * kSide;
      transpose_one(
          std::min(kSide, rows - row), std::min(kSide, columns - column), dtype,
          {static_cast<const char*>(from) + (start + row * columns + column) * bytes, columns},
          dtype, {static_cast<char*>(to) + (start + column * rows + row) * bytes, rows});
    }
  });
}

}  // namespace opwheel::kernels
