// The samplers that give a matrix or bare edges.
#include "ops/sampling.h"
#include "ops/table_lines.h"

namespace opwheel::ops {
namespace {

using sampling::NodeSet;
using sampling::Picks;
using sampling::Replace;

std::tuple<Tensor, Tensor, Tensor, Tensor> sample_adj(const Tensor& rowptr, const Tensor& col,
                                                      const Tensor& idx, int64_t num_neighbors,
                                                      bool replace, const Tensor& random_seed) {
  const SampledGraph graph(rowptr, col);
  NodeSet nodes(graph.checked_rows("idx", idx), NodeSet::Repeats::Last);
  sampling::Streams streams{checked_seed(random_seed, "random_seed")};
  const sampling::Frontier rows = nodes.between(0, nodes.size());
  const sampling::Rule rule{num_neighbors, replace ? Replace::Always : Replace::Never};
  Picks picks = graph.read([&] { return pick(graph.relations[0], rows, rule, streams); });
  add_targets(picks, rows, nodes);
  sort_rows(picks);
  return {tensor_of(picks.offsets), targets_of(picks), tensor_of(nodes), edges_of(picks)};
}

std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor, Tensor> ego_k_hop_sample_adj(
    const Tensor& rowptr, const Tensor& col, const Tensor& idx, int64_t depth,
    int64_t num_neighbors, bool replace, const Tensor& random_seed) {
  const SampledGraph graph(rowptr, col);
  const std::vector<int64_t> roots = graph.checked_rows("idx", idx);
  check_between("depth", depth, 0, INT64_MAX);
  const sampling::Streams streams{checked_seed(random_seed, "random_seed")};
  const sampling::Rule rule{num_neighbors, replace ? Replace::WhereEdgesAreMore : Replace::Never};
  const sampling::EgoGraphs found = graph.read(
      [&] { return sample_ego_graphs(graph.relations[0], roots, depth, rule, streams); });
  return {tensor_of(found.edges.offsets), targets_of(found.edges),   tensor_of(found.nodes.nodes()),
          edges_of(found.edges),          tensor_of(found.pointers), tensor_of(found.roots)};
}

Tensor edge_sample(const Tensor& start, const Tensor& rowptr, int64_t count, double factor,
                   const Tensor& random_seed) {
  const SampledGraph graph(rowptr);
  const std::vector<int64_t> nodes = graph.checked_rows("start", start);
  sampling::Rule rule{count};
  if (count < 1) {
    if (!(factor >= 0)) fail("factor must not be negative, but is ", factor);
    rule.share = factor;
  }
  sampling::Streams streams{checked_seed(random_seed, "random_seed")};
  const sampling::Frontier rows{nodes.data(), start.numel()};
  return edges_of(graph.read([&] { return pick(graph.relations[0], rows, rule, streams); }));
}

#define GRAPH_AND_ROWS "(Tensor rowptr, Tensor col, Tensor idx, "
#define FOUR "Tensor, Tensor, Tensor, Tensor"

constexpr void add_ops(TableLines& table) {
  table
      .op<sample_adj>("opwheel::sample_adj" GRAPH_AND_ROWS
                      "int num_neighbors, bool replace, Tensor random_seed) -> (" FOUR ")")
      .draws("random_seed")
      .gives("rowptr, col, node, edge",
             "Samples entries of the rows idx of a CSR matrix, and numbers their columns anew.");
  table
      .op<ego_k_hop_sample_adj>("opwheel::ego_k_hop_sample_adj" GRAPH_AND_ROWS
                                "int depth, int num_neighbors, bool replace, Tensor random_seed) "
                                "-> (" FOUR ", Tensor, Tensor)")
      .draws("random_seed")
      .gives("rowptr, col, node, edge, ptr, root",
             "Samples a subgraph around each node of idx, with all the edges within it.");
  table
      .op<edge_sample>(
          "opwheel::edge_sample(Tensor start, Tensor rowptr, int count, float factor, "
          "Tensor random_seed) -> Tensor")
      .draws("random_seed")
      .gives("edge",
             "Samples count edges of each node of start, or that factor of them if count is below "
             "1.");

  table.alias("torch_sparse::sample_adj" GRAPH_AND_ROWS "int num_neighbors, bool replace) -> (" FOUR
              ")",
              "sample_adj(rowptr, col, idx, num_neighbors, replace, new_seed)");
  table.alias("torch_sparse::ego_k_hop_sample_adj" GRAPH_AND_ROWS
              "int depth, int num_neighbors, bool replace) -> (" FOUR ", Tensor, Tensor)",
              "ego_k_hop_sample_adj(rowptr, col, idx, depth, num_neighbors, replace, new_seed)");
  table.aliases(
      {"pyg::edge_sample(Tensor start, Tensor rowptr, int count=0, float factor=1.0) -> Tensor",
       "torch_cluster::neighbor_sampler(Tensor start, Tensor rowptr, int count, float factor) -> "
       "Tensor"},
      "edge_sample(start, rowptr, count, factor, new_seed)");
}

}  // namespace

extern constexpr OpFile sample_adj_ops = op_file<add_ops>;

}  // namespace opwheel::ops
