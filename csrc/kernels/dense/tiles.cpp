#include "kernels/dense/tiles.h"

#include <algorithm>
#include <cstring>

#include "kernels/common/fork.h"
#include "kernels/common/memory.h"
#include "kernels/common/parallel.h"

namespace opwheel::kernels {
namespace {

// In multiplications. A smaller tile is not worth a call, and a larger one is no faster.
constexpr double kLeastWork = 1 << 20, kMostWork = 1 << 28;
constexpr double kWantedTiles = 16;
// A call of torch costs about as much as touching this many elements.
constexpr int64_t kCallCost = 4096;
// From this cost on, parallel_for opens a parallel region.
constexpr int64_t kCostOfTwoThreads = 32768;

// A BLAS adds the terms of a narrow product one by one, and those of a broad one in blocks.
int64_t deepest_block(const Product& product) {
  if (product.dtype == DType::Float64) return product.depth;
  return std::min(product.rows, product.columns) < 128 ? 512 : 4096;
}

double work_of(const Product& each) { return 1.0 * each.rows * each.columns * each.depth; }

template <class Pointer>
MatrixOf<Pointer> from(MatrixOf<Pointer> matrix, int64_t row, int64_t column, DType dtype) {
  const int64_t offset = (row * matrix.row_step + column * matrix.column_step) * size_of(dtype);
  matrix.data = static_cast<char*>(const_cast<void*>(matrix.data)) + offset;
  return matrix;
}

struct Range {
  int64_t first, count;
};

Product part_of(const Product& whole, Range rows, Range columns, Range depth) {
  return {whole.dtype,
          rows.count,
          columns.count,
          depth.count,
          from(whole.left, rows.first, depth.first, whole.dtype),
          from(whole.right, depth.first, columns.first, whole.dtype),
          from(whole.out, rows.first, columns.first, whole.dtype)};
}

// Whole vectors, but for the last piece.
int64_t half_of(int64_t size) { return (size + 31) / 32 * 16; }

template <class Body>
void for_each_range(int64_t size, int64_t step, const Body& body) {
  for (int64_t first = 0; first < size; first += step) body({first, std::min(step, size - first)});
}

struct Tile {
  Product product;
  // Where several tiles share their results by depth, this one's part of them. Else null.
  double* sums;
};

// The results of `slabs` tiles, which are still to be added up.
struct Shared {
  Product product;
  int64_t slabs;
  Scratch<double> sums;
};

struct Plan {
  void add(const Product& whole, double wanted_work) {
    // Each cut by depth costs memory and a pass over the results, so it counts for less.
    Product tile = whole;
    while (work_of(tile) > wanted_work) {
      int64_t& side = tile.rows >= tile.columns ? tile.rows : tile.columns;
      int64_t& longest = tile.depth > 8 * side ? tile.depth : side;
      longest = half_of(longest);
    }
    const int64_t slabs = (whole.depth + tile.depth - 1) / tile.depth;
    for_each_range(whole.rows, tile.rows, [&](Range rows) {
      for_each_range(whole.columns, tile.columns, [&](Range columns) {
        add_slabs(part_of(whole, rows, columns, {0, whole.depth}), slabs, tile.depth);
      });
    });
  }

  void add_slabs(const Product& product, int64_t slabs, int64_t depth) {
    const int64_t results = product.rows * product.columns;
    if (slabs > 1) shared.push_back({product, slabs, scratch<double>(slabs, results)});
    for_each_range(product.depth, depth, [&](Range slab) {
      double* sums = slabs > 1 ? shared.back().sums.get() + slab.first / depth * results : nullptr;
      tiles.push_back({part_of(product, {0, product.rows}, {0, product.columns}, slab), sums});
      starts.push_back(starts.back() + kCallCost + results * (slab.count / 8 + 1));
    });
  }

  std::vector<Tile> tiles;
  std::vector<int64_t> starts{0};  // the cost before each tile, and of all
  std::vector<Shared> shared;
};

template <class T>
void store_sums(const double* sums, const Product& product) {
  for (int64_t row = 0; row < product.rows; ++row) {
    std::copy_n(sums + row * product.columns, product.columns,
                static_cast<T*>(product.out.data) + row * product.out.row_step);
  }
}

template <class T>
void sum_blocks(const Product& product, Multiply multiply, double* sums) {
  const int64_t results = product.rows * product.columns;
  const auto terms = scratch<T>(results);
  std::fill_n(sums, results, 0);
  for_each_range(product.depth, deepest_block(product), [&](Range depth) {
    Product block = part_of(product, {0, product.rows}, {0, product.columns}, depth);
    block.out = {terms.get(), product.columns};
    multiply(block);
    for (int64_t i = 0; i < results; ++i) sums[i] += terms[i];
  });
}

void run(const Tile& tile, Multiply multiply) {
  const Product& product = tile.product;
  visit_wide_floating(product.dtype, [&](auto element) {
    using T = decltype(element);
    if (tile.sums) return sum_blocks<T>(product, multiply, tile.sums);
    if (product.depth <= deepest_block(product)) return multiply(product);
    const auto sums = scratch<double>(product.rows, product.columns);
    sum_blocks<T>(product, multiply, sums.get());
    store_sums<T>(sums.get(), product);
  });
}

void add_up(const Shared& shared) {
  const int64_t results = shared.product.rows * shared.product.columns;
  double* const sums = shared.sums.get();
  for (int64_t slab = 1; slab < shared.slabs; ++slab) {
    for (int64_t i = 0; i < results; ++i) sums[i] += sums[slab * results + i];
  }
  visit_wide_floating(shared.product.dtype,
                      [&](auto element) { store_sums<decltype(element)>(sums, shared.product); });
}

}  // namespace

void multiply_without_torch(const Product& given) {
  Product product = given;
  const int64_t bytes = size_of(product.dtype);
  Scratch<char> right;
  if (product.right.column_step != 1) {
    right = scratch<char>(product.depth, product.columns, bytes);
    OPWHEEL_FOR_CPU(transpose_block)
    (product.columns, product.depth, product.dtype, {given.right.data, given.right.column_step},
     product.dtype, {right.get(), product.columns});
    product.right = {right.get(), product.columns};
  }
  for (int64_t row = 0; row < product.rows; ++row) {
    std::memset(from(product.out, row, 0, product.dtype).data, 0, product.columns * bytes);
  }
  OPWHEEL_FOR_CPU(add_product)(product);
}

void multiply_in_tiles(const std::vector<Product>& products, Multiply multiply) {
  // In a child of fork, torch's product would wait for ever for threads that are gone.
  if (is_forked_child() && thread_count() > 1) multiply = multiply_without_torch;
  double work = 0;
  for (const Product& product : products) work += work_of(product);
  Plan plan;
  for (const Product& product : products) {
    plan.add(product, std::clamp(work / kWantedTiles, kLeastWork, kMostWork));
  }

  // Threads share out the cost, and a tile goes with its start. So skewed sizes even out, and even
  // one small tile runs within a parallel region, where a BLAS starts no threads of its own.
  const std::vector<int64_t>& starts = plan.starts;
  parallel_for(std::max(starts.back(), kCostOfTwoThreads), 0, [&](int64_t begin, int64_t end) {
    size_t i = std::lower_bound(starts.begin(), starts.end(), begin) - starts.begin();
    for (; i < plan.tiles.size() && starts[i] < end; ++i) run(plan.tiles[i], multiply);
  });
  if (plan.shared.empty()) return;
  const Shared& first = plan.shared.front();
  parallel_for(plan.shared.size(), first.slabs * first.product.rows * first.product.columns,
               [&](int64_t begin, int64_t end) {
                 for (int64_t i = begin; i < end; ++i) add_up(plan.shared[i]);
               });
}

}  // namespace opwheel::kernels
