// A block multiplies a square tile, with its operands in shared memory and its sums in registers.
// Where there are too few tiles to fill the device, the depth is cut into parts, which a second
// pass adds up. A part of floats is summed in blocks of kBlockDepth, and those in double.
#include <algorithm>

#include "kernels/common/matrices.h"
#include "kernels/common/products.cuh"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/memory.cuh"

namespace opwheel::kernels::cuda {
namespace {

template <class T, class Pointer>
__device__ T* element(const MatricesOf<Pointer>& matrices, int64_t batch, int64_t row,
                      int64_t column) {
  return static_cast<T*>(matrices.data) + batch * matrices.batch_step + row * matrices.row_step +
         column * matrices.column_step;
}

// The products, with their depth cut into parts.
template <class T>
struct Parts : Products {
  __device__ int64_t first_depth(int64_t part) const { return part * part_depth; }
  __device__ int64_t depth_of(int64_t part) const {
    return std::min(part_depth, depth - first_depth(part));
  }
  OPWHEEL_PORTABLE int64_t size() const { return rows * batches * columns; }

  __device__ void finish(int64_t batch, int64_t row, int64_t column, T sum) const {
    if (initial.data) sum += *element<const T>(initial, batch, row, column);
    *element<T>(out, batch, row, column) = sum;
  }

  // Takes the sum of one block of a part.
  __device__ void store(int64_t part, bool is_first, int64_t batch, int64_t row, int64_t column,
                        double sum) const {
    if (!sums) return finish(batch, row, column, static_cast<T>(sum));
    double& total = sums[((part * rows + row) * batches + batch) * columns + column];
    total = is_first ? sum : total + sum;
  }

  int64_t count, part_depth, block_depth;
  double* sums;  // [count, rows, batches, columns], or null if one store gives each sum
};

// A block's threads form a square. Each has a few quads of rows by as many quads of columns.
constexpr int kThreadsAcross = 16, kQuad = 4, kQuadsApart = kThreadsAcross * kQuad;
static_assert(kThreadsAcross * kThreadsAcross == kBlock);

// Moves an operand to shared memory in panels, of `Side` rows or columns by kDepth. The next panel
// waits in registers, so that its loads overlap the arithmetic.
template <class T, int Side>
class Panels {
 public:
  static constexpr int kDepth = kBlock * kQuad / Side;
  // The padding spreads the stores of a line along the depth over the banks.
  using Shared = Pack<T, kQuad>[kDepth][Side / kQuad + 1];

  // Neighbouring threads take elements that are neighbours in memory.
  __device__ Panels(const T* corner, int64_t side_step, int64_t depth_step, int64_t side_left)
      : side_left_(static_cast<int>(std::min<int64_t>(side_left, Side))) {
    const bool along_depth = depth_step == 1;
    side_ = along_depth ? threadIdx.x / kDepth : threadIdx.x % Side;
    depth_ = along_depth ? threadIdx.x % kDepth : threadIdx.x / Side;
    sides_apart_ = along_depth ? kBlock / kDepth : 0;
    depths_apart_ = along_depth ? 0 : kBlock / Side;
    next_ = corner + side_ * side_step + depth_ * depth_step;
    elements_apart_ = sides_apart_ * side_step + depths_apart_ * depth_step;
    panels_apart_ = kDepth * depth_step;
  }

  // Past the operand's edges, a panel holds zeros.
  __device__ void fetch(int64_t depth_left) {
    const int depth = static_cast<int>(std::min(depth_left, int64_t{kDepth}));
    OPWHEEL_CUDA_UNROLL
    for (int i = 0; i < kQuad; ++i) {
      const bool exists =
          side_ + i * sides_apart_ < side_left_ && depth_ + i * depths_apart_ < depth;
      fetched_[i] = exists ? next_[i * elements_apart_] : 0;
    }
    next_ += panels_apart_;
  }

  __device__ void publish(Shared& shared) const {
    OPWHEEL_CUDA_UNROLL
    for (int i = 0; i < kQuad; ++i) {
      const unsigned side = side_ + i * sides_apart_;
      shared[depth_ + i * depths_apart_][side / kQuad].at[side % kQuad] = fetched_[i];
    }
  }

 private:
  const T* next_;
  int64_t elements_apart_, panels_apart_;
  int side_left_, side_, depth_, sides_apart_, depths_apart_;
  T fetched_[kQuad];
};

// A small tile has registers to spare for the sums of its blocks.
template <int Quads>
constexpr bool kKeepsTotals = Quads == 1;

// For large tiles, and for all on sm_120, nvcc would spill registers to fit two blocks. With a
// bound of 0 it chooses.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 1200
#define OPWHEEL_FEWEST_BLOCKS(quads) 1
#else
#define OPWHEEL_FEWEST_BLOCKS(quads) (quads - 1)
#endif

template <class T, int Quads>
__global__ void __launch_bounds__(kBlock, OPWHEEL_FEWEST_BLOCKS(Quads))
    multiply_tiles(Parts<T> parts) {
  constexpr int kSide = Quads * kQuadsApart, kOwn = Quads * kQuad;
  using Operand = Panels<T, kSide>;
  // Two of each take turns, so that one barrier a panel is enough.
  __shared__ typename Operand::Shared left_panels[2], right_panels[2];
  int turn = 0;
  const int64_t down = divide_up(parts.rows, kSide), across = divide_up(parts.columns, kSide);
  const int y = threadIdx.x / kThreadsAcross, x = threadIdx.x % kThreadsAcross;
  for (const int64_t tile : each_block(parts.count * parts.batches * down * across)) {
    const int64_t first_row = tile / across % down * kSide, first_column = tile % across * kSide;
    const int64_t matrix = tile / (down * across);
    const int64_t part = matrix / parts.batches, batch = matrix % parts.batches;
    Operand left(element<const T>(parts.left, batch, first_row, parts.first_depth(part)),
                 parts.left.row_step, parts.left.column_step, parts.rows - first_row);
    Operand right(element<const T>(parts.right, batch, parts.first_depth(part), first_column),
                  parts.right.column_step, parts.right.row_step, parts.columns - first_column);

    int64_t depth_left = parts.depth_of(part);
    left.fetch(depth_left);
    right.fetch(depth_left);
    double totals[kKeepsTotals<Quads> ? kOwn : 1][kOwn] = {};
    for (bool is_first = true; is_first || depth_left > 0; is_first = false) {
      T sums[kOwn][kOwn] = {};
      const int64_t after_block = std::max<int64_t>(depth_left - parts.block_depth, 0);
      while (depth_left > after_block) {
        left.publish(left_panels[turn]);
        right.publish(right_panels[turn]);
        __syncthreads();
        depth_left -= Operand::kDepth;
        left.fetch(depth_left);
        right.fetch(depth_left);
        OPWHEEL_CUDA_UNROLL
        for (int d = 0; d < Operand::kDepth; ++d) {
          Pack<T, kQuad> lefts[Quads], rights[Quads];
          OPWHEEL_CUDA_UNROLL
          for (int q = 0; q < Quads; ++q) {
            lefts[q] = left_panels[turn][d][q * kThreadsAcross + y];
            rights[q] = right_panels[turn][d][q * kThreadsAcross + x];
          }
          OPWHEEL_CUDA_UNROLL
          for (int i = 0; i < kOwn; ++i) {
            OPWHEEL_CUDA_UNROLL
            for (int j = 0; j < kOwn; ++j) {
              sums[i][j] = std::fma(lefts[i / kQuad].at[i % kQuad], rights[j / kQuad].at[j % kQuad],
                                    sums[i][j]);
            }
          }
        }
        turn ^= 1;
      }

      if constexpr (kKeepsTotals<Quads>) {
        OPWHEEL_CUDA_UNROLL
        for (int i = 0; i < kOwn * kOwn; ++i)
          totals[i / kOwn][i % kOwn] += sums[i / kOwn][i % kOwn];
        if (depth_left > 0) continue;
      }
      OPWHEEL_CUDA_UNROLL
      for (int i = 0; i < kOwn; ++i) {
        const int64_t row = first_row + i / kQuad * kQuadsApart + y * kQuad + i % kQuad;
        OPWHEEL_CUDA_UNROLL
        for (int j = 0; j < kOwn; ++j) {
          const int64_t column = first_column + j / kQuad * kQuadsApart + x * kQuad + j % kQuad;
          if (row >= parts.rows || column >= parts.columns) continue;
          if constexpr (kKeepsTotals<Quads>) {
            parts.store(part, true, batch, row, column, totals[i][j]);
          } else {
            parts.store(part, is_first, batch, row, column, sums[i][j]);
          }
        }
      }
    }
  }
}

// For matrices that would leave most of a tile empty. Their batches often lie side by side, so
// neighbouring threads take neighbouring columns and then batches.
template <class T>
__global__ void multiply_elements(Parts<T> parts) {
  for (const int64_t i : each_thread(parts.count * parts.size())) {
    const int64_t column = i % parts.columns, batch = i / parts.columns % parts.batches;
    const int64_t line = i / parts.columns / parts.batches;
    const int64_t part = line / parts.rows, row = line % parts.rows;
    const T* const left = element<const T>(parts.left, batch, row, parts.first_depth(part));
    const T* const right = element<const T>(parts.right, batch, parts.first_depth(part), column);
    const int64_t depth = parts.depth_of(part);
    for (int64_t first = 0; first == 0 || first < depth; first += parts.block_depth) {
      const int64_t last = std::min(first + parts.block_depth, depth);
      T sum = 0;
      OPWHEEL_CUDA_UNROLL_4
      for (int64_t d = first; d < last; ++d) {
        sum = std::fma(left[d * parts.left.column_step], right[d * parts.right.row_step], sum);
      }
      parts.store(part, first == 0, batch, row, column, sum);
    }
  }
}

template <class T>
__global__ void add_parts(Parts<T> parts) {
  for (const int64_t i : each_thread(parts.size())) {
    double sum = 0;
    OPWHEEL_CUDA_UNROLL_4
    for (int64_t part = 0; part < parts.count; ++part) sum += parts.sums[part * parts.size() + i];
    const int64_t line = i / parts.columns;
    parts.finish(line % parts.batches, line / parts.batches, i % parts.columns,
                 static_cast<T>(sum));
  }
}

// `threads` is how many the kernel needs for one part.
template <class T>
void multiply_in_parts(void (*kernel)(Parts<T>), int64_t threads, const Products& products,
                       bool keeps_totals = false) {
  // The depth of a part is a multiple of every panel's. One thread adds up all parts of a sum.
  constexpr int64_t kEnoughThreads = 65536, kDepthUnit = 128, kMostParts = 512;
  const int64_t wanted = std::clamp<int64_t>(kEnoughThreads / threads, 1, kMostParts);
  const int64_t depth = std::max<int64_t>(products.depth, 1);
  const int64_t part_depth = divide_up(depth, wanted * kDepthUnit) * kDepthUnit;
  const int64_t block_depth = std::is_same_v<T, float> ? kBlockDepth : part_depth;
  Parts<T> parts{products, divide_up(depth, part_depth), part_depth, block_depth, nullptr};
  const Scratch<double> sums(
      parts.count > 1 || (depth > block_depth && !keeps_totals) ? parts.count : 0, parts.size());
  parts.sums = sums.get();
  launch_threads(kernel, parts.count * threads, parts);
  if (parts.sums) launch_threads(add_parts<T>, parts.size(), parts);
}

template <class T, int Quads>
void multiply_in_tiles(const Products& products) {
  const int64_t tiles = products.batches * divide_up(products.rows, Quads * kQuadsApart) *
                        divide_up(products.columns, Quads * kQuadsApart);
  multiply_in_parts(multiply_tiles<T, Quads>, tiles * kBlock, products, kKeepsTotals<Quads>);
}

// A multiprocessor holds only one of them, and they add up their blocks in memory.
bool large_tiles_pay(int64_t size, int64_t depth) {
  constexpr double kLeastWork = 0x1p32;
  constexpr int64_t kMostSumsInCache = 1 << 20;
  return 1.0 * size * depth >= kLeastWork && (depth <= kBlockDepth || size <= kMostSumsInCache);
}

}  // namespace

void multiply(const Products& products) {
  constexpr int64_t kLongestNarrowSide = 8;
  const int64_t size = products.batches * products.rows * products.columns;
  const int64_t shorter_side = std::min(products.rows, products.columns);
  if (size == 0) return;
  visit_wide_floating(products.dtype, [&](auto zero) {
    using T = decltype(zero);
    if (std::min(shorter_side, products.depth) <= kLongestNarrowSide) {
      return multiply_in_parts(multiply_elements<T>, size, products);
    }
    // The sums of a large tile of doubles would not fit the registers.
    if constexpr (std::is_same_v<T, float>) {
      if (shorter_side > kQuadsApart && large_tiles_pay(size, products.depth)) {
        return multiply_in_tiles<T, 2>(products);
      }
    }
    multiply_in_tiles<T, 1>(products);
  });
}

}  // namespace opwheel::kernels::cuda
