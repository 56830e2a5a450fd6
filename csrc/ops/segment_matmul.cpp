// Each run of rows times a matrix of its own, and the gradient of those matrices.
#include <algorithm>

#include "ops/checks.h"
#include "ops/products.h"
#include "ops/table_lines.h"
#include "ops/tensors.h"

namespace opwheel::ops {
namespace {

// On the host, since they give the shapes of the products.
Shape checked_pointers(const Tensor& ptr, int64_t rows) {
  check_index_dtype("ptr", ptr);
  check_rank("ptr", ptr, 1);
  if (on_cuda() && !ptr.device().is_cpu() && cuda_call().records_graph) {
    fail("with ptr on the GPU, a CUDA graph cannot record it; pass ptr on the CPU");
  }
  const Tensor copy = on_host(ptr);
  const DeviceScope host(Device{});
  const Indices pointers("ptr", copy);
  pointers.check_pointers(rows, "the count of input's rows is");
  return Shape(pointers.data(), pointers.data() + pointers.count());
}

MatrixIn rows_of(const Tensor& matrix, int64_t width, const Shape& ptr, size_t run) {
  return {&matrix, ptr[run] * width, ptr[run + 1] - ptr[run], width};
}

Tensor segment_matmul(const Tensor& input, const Tensor& ptr, const Tensor& other) {
  check_floating("input", input);
  check_dtype("other", other, input.dtype());
  check_rank("input", input, 2);
  check_rank("other", other, 3);
  const int64_t rows = input.size(0), depth = input.size(1), width = other.size(2);
  const Shape runs = checked_pointers(ptr, rows);
  const int64_t count = runs.size() - 1;
  check_shape("other", other, {count, depth, width});

  const bool has_gaps = runs.front() > 0 || runs.back() < rows || depth == 0;
  const Tensor out = allocate_product({rows, width}, input.dtype(), has_gaps);
  const Tensor left = as_factor(input), right = as_factor(other);
  std::vector<MatrixProduct> products;
  for (int64_t run = 0; run < count; ++run) {
    if (runs[run] == runs[run + 1]) continue;
    products.push_back({rows_of(left, depth, runs, run),
                        {&right, run * depth * width, depth, width},
                        rows_of(out, width, runs, run)});
  }
  multiply(products);
  return dense(out, input.dtype());
}

// For each run, its rows of `input`, transposed, times its rows of `other`.
Tensor segment_outer(const Tensor& input, const Tensor& ptr, const Tensor& other) {
  check_floating("input", input);
  check_dtype("other", other, input.dtype());
  check_rank("input", input, 2);
  check_rank("other", other, 2);
  const int64_t height = input.size(1), width = other.size(1);
  const Shape runs = checked_pointers(ptr, input.size(0));
  const int64_t count = runs.size() - 1;
  check_shape("other", other, {input.size(0), width});

  const bool has_gaps = std::adjacent_find(runs.begin(), runs.end()) != runs.end();
  const Tensor out = allocate_product({count, height, width}, input.dtype(), has_gaps);
  const Tensor left = as_factor(input), right = as_factor(other);
  std::vector<MatrixProduct> products;
  for (int64_t run = 0; run < count; ++run) {
    if (runs[run] == runs[run + 1]) continue;
    products.push_back({rows_of(left, height, runs, run).transposed(),
                        rows_of(right, width, runs, run),
                        {&out, run * height * width, height, width}});
  }
  multiply(products);
  return dense(out, input.dtype());
}

constexpr void add_ops(TableLines& table) {
  table
      .op<segment_matmul>(
          "opwheel::segment_matmul(Tensor input, Tensor ptr, Tensor other) -> Tensor",
          {{"input", "segment_matmul(grad, ptr, aten.transpose.int(other, 1, 2))"},
           {"other", "_segment_outer(input, ptr, grad)"}},
          AutocastLike{"input"})
      .linear_in("input")
      .linear_in("other")
      .reads_on_host("ptr")
      .gives("output",
             "The rows of input from ptr[i] up to ptr[i + 1] times other[i], for each i.");
  table
      .op<segment_outer>(
          "opwheel::_segment_outer(Tensor input, Tensor ptr, Tensor other) -> Tensor",
          {{"input", "segment_matmul(other, ptr, aten.transpose.int(grad, 1, 2))"},
           {"other", "segment_matmul(input, ptr, grad)"}})
      .linear_in("input")
      .linear_in("other")
      .reads_on_host("ptr");

  table.alias("pyg::segment_matmul(Tensor input, Tensor ptr, Tensor other) -> Tensor",
              "segment_matmul(input, ptr, other)");
}

}  // namespace

extern constexpr OpFile segment_matmul_ops = op_file<add_ops>;

}  // namespace opwheel::ops
