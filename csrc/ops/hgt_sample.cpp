#include "ops/sampling.h"
#include "ops/table_lines.h"

namespace opwheel::ops {
namespace {

std::tuple<Tensors, Tensors, Tensors, Tensors> hgt_sample(
    const Shape& sources, const Shape& targets, const Tensors& colptr, const Tensors& row,
    const Tensors& seed, const Shape& num_samples, const Tensor& random_seed) {
  check_types(sources, targets, colptr.size(), seed.size());
  const SampledGraph graph(colptr, row, targets, sources, kByColumns);
  const sampling::Counts counts = checked_counts("num_samples", num_samples, seed.size(), "types");
  const sampling::Streams streams{checked_seed(random_seed, "random_seed")};
  const sampling::Sample found = graph.read([&] {
    return sampling::sample_by_budget(graph.relations, checked_seeds(seed), counts, streams);
  });

  Tensors nodes, rows, columns, edges;
  for (const sampling::NodeSet& set : found.nodes) nodes.push_back(tensor_of(set));
  for (const auto& pieces : found.edges) {
    rows.push_back(targets_of(pieces));
    columns.push_back(rows_of(pieces));
    edges.push_back(edges_of(pieces));
  }
  return {nodes, rows, columns, edges};
}

constexpr void add_ops(TableLines& table) {
  table
      .op<hgt_sample>(
          "opwheel::hgt_sample(int[] sources, int[] targets, Tensor[] colptr, Tensor[] row, "
          "Tensor[] seed, int[] num_samples, Tensor random_seed) -> "
          "(Tensor[], Tensor[], Tensor[], Tensor[])")
      .draws("random_seed")
      .gives("node, row, col, edge",
             "Samples a fixed count of nodes of each type in each hop, and prefers those with many "
             "edges into the sample.");
}

}  // namespace

extern constexpr OpFile hgt_sample_ops = op_file<add_ops>;

}  // namespace opwheel::ops
