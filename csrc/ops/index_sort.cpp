#include "kernels/sparse/index_sort.h"

#include "ops/checks.h"
#include "ops/table_lines.h"
#include "ops/tensors.h"

namespace opwheel::ops {
namespace {

kernels::IndexSummary summary_of(const Tensor& values, DType given) {
  if (values.numel() == 0) return {};
  if (!defers_checks())
    return OPWHEEL_KERNEL(summarize)(data_of<int64_t>(values), 1, values.numel());
  // Nothing may wait for the device, so the dtype alone bounds the values.
  if (given == DType::Bool || given == DType::UInt8) return {0, UINT8_MAX, false};
  const int64_t highest = INT64_MAX >> (64 - 8 * size_of(given));
  return {-highest - 1, highest, false};
}

std::tuple<Tensor, Tensor> index_sort(const Tensor& indices) {
  if (!is_integral(indices.dtype())) {
    fail("indices must be of an integer or bool dtype, but is ", indices.dtype());
  }
  check_rank("indices", indices, 1);
  const Tensor sorted = allocate(indices.shape(), DType::Int64);
  const Tensor order = allocate(indices.shape(), DType::Int64);
  const Tensor values = dense(indices, DType::Int64);
  OPWHEEL_KERNEL(index_sort)(data_of<int64_t>(values), values.numel(),
                             summary_of(values, indices.dtype()), data_of<int64_t>(sorted),
                             data_of<int64_t>(order));
  return {dense(sorted, indices.dtype()), order};
}

constexpr void add_ops(TableLines& table) {
  table.op<index_sort>("opwheel::index_sort(Tensor indices) -> (Tensor, Tensor)")
      .gives("sorted, order", "A stable sort of integers, and where each of them was.");

  // `max` is only a hint, and finding the true range costs less than a wrong one would.
  table.alias("pyg::index_sort(Tensor indices, SymInt? max=None) -> (Tensor, Tensor)",
              "index_sort(indices)");
}

}  // namespace

extern constexpr OpFile index_sort_ops = op_file<add_ops>;

}  // namespace opwheel::ops
