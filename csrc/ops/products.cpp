#include "ops/products.h"

#include <algorithm>

#include "kernels/dense/sum_blocks.h"
#include "kernels/dense/tiles.h"
#include "ops/tensors.h"

namespace opwheel::ops {
namespace {

// That of torch's allocator. A BLAS may add in another order from another address.
constexpr uintptr_t kAlignment = 64;
// cuBLAS adds the terms of a sum one by one, in float32.
constexpr int64_t kDeepestOnCuda = 512;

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

// A deep product of float32 is summed in blocks. It takes so many at a time that their results need
// less memory than the factors, or no more than `out`.
void multiply_on_cuda(const MatrixProduct& product) {
  const Tensor left = view_of(product.left), right = view_of(product.right);
  const Tensor out = view_of(product.out);
  const int64_t rows = product.out.rows, columns = product.out.columns, depth = product.right.rows;
  const int64_t block = kDeepestOnCuda, blocks = (depth - 1) / block, lead = depth - blocks * block;
  if (out.dtype() != DType::Float32 || blocks == 0) return out.multiply_from(left, right);

  const Shape by_left = strides_of(product.left), by_right = strides_of(product.right);
  out.multiply_from(left.view({rows, lead}, by_left), right.view({lead, columns}, by_right));
  const int64_t most = std::clamp<int64_t>(depth / (2 * std::min(rows, columns)), 1, blocks);
  const Tensor terms = allocate({most, rows, columns}, DType::Float32);
  for (int64_t first = lead; first < depth; first += most * block) {
    const int64_t count = std::min(most, (depth - first) / block);
    terms.view({count, rows, columns}, terms.strides())
        .multiply_from(
            left.view({count, rows, block}, {block * by_left[1], by_left[0], by_left[1]},
                      first * by_left[1]),
            right.view({count, block, columns}, {block * by_right[0], by_right[0], by_right[1]},
                       first * by_right[0]));
    OPWHEEL_CUDA_KERNEL(sum_blocks)(data_of<float>(terms), count, rows * columns,
                                    data_of<float>(out), data_of<float>(out));
  }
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
