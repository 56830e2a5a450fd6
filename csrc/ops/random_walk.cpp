#include "kernels/points/random_walk.h"

#include "ops/csr.h"
#include "ops/table_lines.h"
#include "ops/tensors.h"

namespace opwheel::ops {
namespace {

// Checking this many indices takes about as long as a step, and this many as the call itself.
constexpr int64_t kIndicesPerStep = 16, kIndicesPerCall = 1 << 16;

void check_bias(std::string_view name, double value) {
  if (!(value > 0)) fail(name, " must be positive, but is ", value);
}

std::tuple<Tensor, Tensor> random_walk(const Tensor& rowptr, const Tensor& col, const Tensor& start,
                                       int64_t walk_length, double p, double q,
                                       const Tensor& seed) {
  check_size("walk_length", walk_length);
  check_bias("p", p);
  check_bias("q", q);
  const Indices starts("start", start);
  const Tensor nodes = allocate({starts.count(), walk_length + 1}, DType::Int64);
  const Tensor edges = allocate({starts.count(), walk_length}, DType::Int64);

  // A loader takes a few walks at a time from a huge graph, of which only the visited part is
  // checked.
  check_rank("rowptr", rowptr, 1);
  check_rank("col", col, 1);
  const bool is_narrow =
      !on_cuda() && rowptr.dtype() == DType::Int32 && col.dtype() == DType::Int32;
  const Tensor pointers = is_narrow ? dense(rowptr) : as_int64("rowptr", rowptr);
  const Tensor targets = is_narrow ? dense(col) : as_int64("col", col);
  const int64_t node_count = rowptr.numel() - 1;
  const bool checks_all = node_count < 0 || node_count + col.numel() <
                                                kIndicesPerCall + kIndicesPerStep * edges.numel();
  if (checks_all) checked_graph(pointers, targets);
  starts.check_below(node_count, "the count of nodes is");

  const auto walks = [&](auto index) {
    using Index = decltype(index);
    return kernels::WalksOf<Index>{data_of<Index>(pointers),
                                   data_of<Index>(targets),
                                   node_count,
                                   col.numel(),
                                   checks_all,
                                   starts.data(),
                                   starts.count(),
                                   walk_length,
                                   p,
                                   q,
                                   checked_seed(seed)};
  };
  int64_t *const visited = data_of<int64_t>(nodes), *const taken = data_of<int64_t>(edges);
  if (!(is_narrow ? kernels::random_walk_on_int32(walks(int32_t{}), visited, taken)
                  : OPWHEEL_KERNEL(random_walk)(walks(int64_t{}), visited, taken))) {
    checked_graph(pointers, targets);
    fail("rowptr or col changed during the call");
  }
  return {nodes, edges};
}

constexpr void add_ops(TableLines& table) {
  table
      .op<random_walk>(
          "opwheel::random_walk(Tensor rowptr, Tensor col, Tensor start, SymInt walk_length, float "
          "p, "
          "float q, Tensor seed) -> (Tensor, Tensor)")
      .draws("seed")
      .gives("nodes, edges", "Walks a CSR graph from each start, with node2vec's p and q.");

  table.alias(
      "torch_cluster::random_walk(Tensor rowptr, Tensor col, Tensor start, SymInt walk_length, "
      "float p, float q) -> (Tensor, Tensor)",
      "random_walk(rowptr, col, start, walk_length, p, q, new_seed)");
  table.alias(
      "pyg::random_walk(Tensor rowptr, Tensor col, Tensor seed, SymInt walk_length, float p, "
      "float q) -> Tensor",
      "random_walk(rowptr, col, seed, walk_length, p, q, new_seed)[0]");
  table.alias(
      "torch_sparse::random_walk(Tensor rowptr, Tensor col, Tensor start, SymInt walk_length)"
      " -> Tensor",
      "random_walk(rowptr, col, start, walk_length, 1, 1, new_seed)[0]");
}

}  // namespace

extern constexpr OpFile random_walk_ops = op_file<add_ops>;

}  // namespace opwheel::ops
