#include "ops/products.h"

#include <algorithm>

#include "kernels/dense/sum_blocks.h"
#include "kernels/dense/tiles.h"
#include "ops/tensors.h"

namespace opwheel::ops {
namespace {

// That of torch's allocator. A BLAS may add in another order from another address.
constexpr uintptr_t kAlignment = 64;
constexpr int64_t kShallowestBlock = 512, kFewestBlocks = 4;

Shape strides_of(const MatrixIn& matrix) {
  return matrix.is_transposed ? Shape{1, matrix.rows} : Shape{matrix.columns, 1};
}

template <class Pointer>
kernels::MatrixOf<Pointer> for_kernel(const MatrixIn& matrix, DType dtype) {
  char* const data = data_of<char>(*matrix.tensor) + matrix.offset * size_of(dtype);
  if (matrix.is_transposed) return {data, 1, matrix.rows};
  return {data, matrix.columns, 1};
}

// Fresh tensors, since this thread may have neither the caller's grad mode nor its inference mode.
void multiply_tile(const kernels::Product& tile) {
  const auto over = [&](const auto& matrix, int64_t rows, int64_t columns) {
    return Tensor::over(const_cast<void*>(matrix.data), {rows, columns},
                        {matrix.row_step, matrix.column_step}, tile.dtype);
  };
  over(tile.out, tile.rows, tile.columns)
      .multiply_from(over(tile.left, tile.rows, tile.depth),
                     over(tile.right, tile.depth, tile.columns));
}

Tensor view_of(const MatrixIn& matrix) {
  return matrix.tensor->view({matrix.rows, matrix.columns}, strides_of(matrix), matrix.offset);
}

// A deep product of float32 is summed in blocks, whose results take less memory than its factors.
void multiply_on_cuda(const MatrixProduct& product) {
  const Tensor left = view_of(product.left), right = view_of(product.right);
  const Tensor out = view_of(product.out);
  const int64_t rows = product.out.rows, columns = product.out.columns, depth = product.right.rows;
  const int64_t block = std::max(kShallowestBlock, 2 * std::min(rows, columns));
  const int64_t blocks = depth / block, rest = depth % block;
  if (out.dtype() != DType::Float32 || blocks < kFewestBlocks)
    return out.multiply_from(left, right);

  const Shape by_left = strides_of(product.left), by_right = strides_of(product.right);
  const int64_t left_step = block * by_left[1], right_step = block * by_right[0];
  const Tensor terms = allocate({blocks + (rest > 0), rows, columns}, DType::Float32);
  terms.view({blocks, rows, columns}, terms.strides())
      .multiply_from(left.view({blocks, rows, block}, {left_step, by_left[0], by_left[1]}),
                     right.view({blocks, block, columns}, {right_step, by_right[0], by_right[1]}));
  if (rest > 0) {
    terms.view({rows, columns}, {columns, 1}, blocks * rows * columns)
        .multiply_from(left.view({rows, rest}, by_left, blocks * left_step),
                       right.view({rest, columns}, by_right, blocks * right_step));
  }
  OPWHEEL_CUDA_KERNEL(sum_blocks)(data_of<float>(terms), terms.size(0), rows * columns,
                                  data_of<float>(out));
}

}  // namespace

DType product_dtype(DType dtype) { return on_cuda() ? dtype : wide(dtype); }

Tensor as_factor(const Tensor& tensor) {
  const DType dtype = product_dtype(tensor.dtype());
  if (tensor.numel() == 0) return dense(tensor, dtype);
  const bool is_aligned = reinterpret_cast<uintptr_t>(tensor.data()) % kAlignment == 0;
  if (tensor.dtype() == dtype && tensor.is_contiguous() && is_aligned) return tensor;

  // A layer's weights often come transposed, which torch copies several times slower.
  Shape shape = tensor.shape(), strides = tensor.strides();
  const Tensor copy = allocate(shape, dtype);
  const size_t last = shape.size() - 1;
  std::swap(shape[last - 1], shape[last]);
  std::swap(strides[last - 1], strides[last]);
  if (const Tensor flipped = tensor.view(shape, strides); !on_cuda() && flipped.is_contiguous()) {
    kernels::transpose_each(dtype, product(shape, 0, last - 1), shape[last - 1], shape[last],
                            dense(flipped, dtype).data(), copy.data());
  } else {
    copy.copy_from(tensor);
  }
  return copy;
}

Tensor allocate_product(const Shape& shape, DType dtype, bool zeros) {
  const Tensor out = allocate(shape, product_dtype(dtype));
  if (zeros) clear(out);
  return out;
}

void multiply(const std::vector<MatrixProduct>& products) {
  std::vector<kernels::Product> on_cpu;
  for (const auto& [left, right, out] : products) {
    if (out.rows == 0 || out.columns == 0 || left.columns == 0) continue;
    if (on_cuda()) {
      multiply_on_cuda({left, right, out});
      continue;
    }
    const DType dtype = out.tensor->dtype();
    on_cpu.push_back({dtype, out.rows, out.columns, left.columns,
                      for_kernel<const void*>(left, dtype), for_kernel<const void*>(right, dtype),
                      for_kernel<void*>(out, dtype)});
  }
  if (!on_cpu.empty()) kernels::multiply_in_tiles(on_cpu, multiply_tile);
}

}  // namespace opwheel::ops
