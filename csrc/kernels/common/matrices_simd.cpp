// The one file that is compiled with fused multiply-adds.
#include "kernels/common/matrices.h"
#include "kernels/common/simd.h"

namespace opwheel::kernels {
namespace {

// Six rows of this many vectors fill the registers, and leave room for the operands.
constexpr int kTileRows = 6;
constexpr int kTileVectors = kIsa == Isa::avx512 ? 4 : 2;

// R rows of U vectors of N lanes.
template <class T, int R, int U, int N>
inline void add_tile(const Product& product, int64_t row, int64_t column) {
  const int64_t row_step = product.left.row_step, depth_step = product.left.column_step;
  const int64_t right_step = product.right.row_step, out_step = product.out.row_step;
  const T* left = static_cast<const T*>(product.left.data) + row * row_step;
  const T* right = static_cast<const T*>(product.right.data) + column;
  T* out = static_cast<T*>(product.out.data) + row * out_step + column;

  Vec<T, N> sums[R][U] = {};
  for (int64_t d = product.depth; d > 0; --d, left += depth_step, right += right_step) {
    Vec<T, N> line[U];
    OPWHEEL_UNROLL
    for (int u = 0; u < U; ++u) line[u] = load<N>(right + u * N);
    OPWHEEL_UNROLL
    for (int r = 0; r < R; ++r) {
      OPWHEEL_UNROLL
      for (int u = 0; u < U; ++u) sums[r][u] += line[u] * left[r * row_step];
    }
  }
  OPWHEEL_UNROLL
  for (int r = 0; r < R; ++r) {
    OPWHEEL_UNROLL
    for (int u = 0; u < U; ++u) {
      T* place = out + r * out_step + u * N;
      store<N>(place, load<N>(place) + sums[r][u]);
    }
  }
}

// The columns from `column` on, in strips that halve in width.
template <class T, int U, int N>
void add_strips(const Product& product, int64_t column) {
  for (; column + U * N <= product.columns; column += U * N) {
    int64_t row = 0;
    for (; row + kTileRows <= product.rows; row += kTileRows) {
      add_tile<T, kTileRows, U, N>(product, row, column);
    }
    for (; row + 2 <= product.rows; row += 2) add_tile<T, 2, U, N>(product, row, column);
    if (row < product.rows) add_tile<T, 1, U, N>(product, row, column);
  }
  if constexpr (U * N > 1) {
    if (column < product.columns) add_strips<T, (U + 1) / 2, U == 1 ? N / 2 : N>(product, column);
  }
}

// A patch of the result at a time, so that its totals fit on the stack.
void add_deep_product(const Product& product) {
  constexpr int64_t kRows = 4 * kTileRows, kColumns = 64;
  const ConstMatrix left = product.left, right = product.right;
  for (int64_t row = 0; row < product.rows; row += kRows) {
    for (int64_t column = 0; column < product.columns; column += kColumns) {
      const int64_t rows = min(kRows, product.rows - row);
      const int64_t columns = min(kColumns, product.columns - column), size = rows * columns;
      alignas(kCacheLineBytes) float sums[kRows * kColumns];
      alignas(kCacheLineBytes) double totals[kRows * kColumns];
      for (int64_t i = 0; i < size; ++i) sums[i] = 0, totals[i] = 0;
      for (int64_t first = 0; first < product.depth; first += kBlockDepth) {
        Product block = product;
        block.rows = rows, block.columns = columns;
        block.depth = min(kBlockDepth, product.depth - first);
        block.left.data =
            static_cast<const float*>(left.data) + row * left.row_step + first * left.column_step;
        block.right.data = static_cast<const float*>(right.data) + first * right.row_step + column;
        block.out = {sums, columns};
        add_strips<float, kTileVectors, kLanes<float>>(block, 0);
        for (int64_t i = 0; i < size; ++i) totals[i] += sums[i], sums[i] = 0;
      }
      for (int64_t r = 0; r < rows; ++r) {
        float* out = static_cast<float*>(product.out.data) + (row + r) * product.out.row_step;
        for (int64_t i = 0; i < columns; ++i)
          out[column + i] += static_cast<float>(totals[r * columns + i]);
      }
    }
  }
}

// The last square of each side overlaps the one before it.
template <int N, class From, class To>
void transpose_squares(int64_t rows, int64_t columns, const From* from, int64_t from_step, To* to,
                       int64_t to_step) {
  for (int64_t next_row = 0; next_row < rows; next_row += N) {
    for (int64_t next_column = 0; next_column < columns; next_column += N) {
      const int64_t row = min(next_row, rows - N), column = min(next_column, columns - N);
      Vec<Wide<To>, N> square[N];
      OPWHEEL_UNROLL
      for (int i = 0; i < N; ++i) square[i] = load<N>(from + (row + i) * from_step + column);
      transpose(square);
      OPWHEEL_UNROLL
      for (int i = 0; i < N; ++i) store<N>(to + (column + i) * to_step + row, square[i]);
    }
  }
}

}  // namespace

template <>
void add_product<kIsa>(const Product& product) {
  if (product.dtype == DType::Float32 && product.depth > kBlockDepth)
    return add_deep_product(product);
  visit_wide_floating(product.dtype, [&](auto element) {
    using T = decltype(element);
    add_strips<T, kTileVectors, kLanes<T>>(product, 0);
  });
}

template <>
void transpose_block<kIsa>(int64_t rows, int64_t columns, DType from_dtype, ConstMatrix from,
                           DType to_dtype, Matrix to) {
  visit_floating(to_dtype, [&](auto element) {
    using T = decltype(element);
    const auto transpose_from = [&](const auto* source) {
      visit_lanes<kLanes<T>>(min(rows, columns), [&](auto lanes) {
        transpose_squares<lanes()>(rows, columns, source, from.row_step, static_cast<T*>(to.data),
                                   to.row_step);
      });
    };
    if (from_dtype == to_dtype) return transpose_from(static_cast<const T*>(from.data));
    transpose_from(static_cast<const Wide<T>*>(from.data));
  });
}

}  // namespace opwheel::kernels
