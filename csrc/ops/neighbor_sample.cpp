#include "ops/sampling.h"
#include "ops/table_lines.h"

namespace opwheel::ops {
namespace {

using sampling::Replace;
using sampling::Temporal;

// What a graph may have beside its edges. Each is by type or by relation, with gaps.
struct Attributes {
  std::vector<OptionalTensor> node_time, edge_time, seed_time, edge_weight;
};

struct Options {
  bool replace, directed, disjoint;
  std::string_view temporal_strategy;
};

Temporal checked_strategy(std::string_view name) {
  if (name == "uniform") return Temporal::Uniform;
  if (name == "last") return Temporal::Last;
  if (name == "unsorted") return Temporal::Unsorted;
  fail("temporal_strategy must be 'uniform', 'last' or 'unsorted', but is '", name, "'");
}

// The weights and times join the relations. Gives whether any has times.
bool attach(const Attributes& given, SampledGraph& graph) {
  bool by_node = false, by_edge = false;
  for (const OptionalTensor& time : given.node_time) by_node |= time.has_value();
  for (sampling::Relation& relation : graph.relations) {
    if (const OptionalTensor& time = given.node_time[relation.target]) {
      relation.target_time = index_column(graph.name_of("node_time", relation.target), *time);
    }
    if (const OptionalTensor& time = given.edge_time[relation.number]) {
      const std::string name = graph.name_of("edge_time", relation.number);
      relation.edge_time = index_column(name, *time);
      check_shape(name, *time, {relation.col.size});
      by_edge = true;
    }
    if (const OptionalTensor& weight = given.edge_weight[relation.number]) {
      const std::string name = graph.name_of("edge_weight", relation.number);
      const DType dtype = weight->dtype();
      if (!is_floating(dtype) && dtype != DType::Int32 && dtype != DType::Int64) {
        fail(name, " must be of a floating dtype, int64 or int32, but is ", dtype);
      }
      check_shape(name, *weight, {relation.col.size});
      relation.weight = column_of(name, *weight);
    }
  }
  if (by_node && by_edge) fail("node_time and edge_time are both given, but only one may be");
  return by_node || by_edge;
}

// Those of one type's seeds: their seed_time, or else their node_time.
void add_times(const Attributes& given, const SampledGraph& graph, size_t type,
               const std::vector<int64_t>& seeds, bool are_needed, std::vector<int64_t>& times) {
  const std::string seed_time = graph.name_of("seed_time", type),
                    node_time = graph.name_of("node_time", type);
  const int64_t count = seeds.size();
  if (const OptionalTensor& own = given.seed_time[type]) {
    const sampling::Column column = index_column(seed_time, *own);
    check_shape(seed_time, *own, {count});
    for (int64_t i = 0; are_needed && i < count; ++i) times.push_back(column[i]);
    return;
  }
  if (!are_needed || count == 0) return;
  if (!given.node_time[type]) {
    fail(seed_time, " must be given, since the sampling is temporal and there is no ", node_time);
  }
  const sampling::Column column = index_column(node_time, *given.node_time[type]);
  for (int64_t i = 0; i < count; ++i) {
    if (seeds[i] >= column.size) {
      fail(graph.name_of("seed", type), " holds ", seeds[i], " at position ", i,
           ", but the size of ", node_time, " is ", column.size);
    }
    times.push_back(column[seeds[i]]);
  }
}

sampling::Sample sample(SampledGraph& graph, std::vector<std::vector<int64_t>> seeds,
                        sampling::Counts counts, const Attributes& given, const Options& options,
                        const Tensor& random_seed) {
  sampling::NeighborPlan plan{counts,
                              options.replace ? Replace::Always : Replace::Never,
                              checked_strategy(options.temporal_strategy),
                              options.disjoint,
                              !options.directed,
                              {}};
  const bool is_temporal = attach(given, graph);
  if (is_temporal && !options.disjoint) {
    fail("disjoint is false, but temporal sampling needs a subgraph for each seed");
  }
  for (size_t type = 0; type < seeds.size(); ++type) {
    add_times(given, graph, type, seeds[type], is_temporal, plan.time_of_seed);
  }
  const sampling::Streams streams{checked_seed(random_seed, "random_seed")};
  return graph.read(
      [&] { return sampling::sample_neighbors(graph.relations, std::move(seeds), plan, streams); });
}

// By relation, and then by hop. An induced subgraph's edges belong to no hop.
Shape edges_per_hop(const sampling::Sample& sample, bool directed) {
  Shape counts;
  for (const auto& pieces : sample.edges) {
    for (const sampling::Piece& piece : pieces) counts.push_back(piece.picks.count());
  }
  return directed ? counts : Shape{};
}

std::vector<OptionalTensor> of_one(const OptionalTensor& attribute) {
  return {attribute ? OptionalTensor(squeezed(*attribute)) : std::nullopt};
}

sampling::Counts hops_of(const Shape& num_neighbors) {
  return {num_neighbors.data(), static_cast<int64_t>(num_neighbors.size())};
}

std::tuple<Tensor, Tensor, Tensor, OptionalTensor, Shape, Shape> neighbor_sample(
    const Tensor& rowptr, const Tensor& col, const Tensor& seed, const Shape& num_neighbors,
    const OptionalTensor& node_time, const OptionalTensor& edge_time,
    const OptionalTensor& seed_time, const OptionalTensor& edge_weight, bool csc, bool replace,
    bool directed, bool disjoint, std::string_view temporal_strategy, bool return_edge_id,
    const Tensor& random_seed) {
  SampledGraph graph(rowptr, col);
  const sampling::Sample found =
      sample(graph, {graph.checked_rows("seed", squeezed(seed))}, hops_of(num_neighbors),
             {of_one(node_time), of_one(edge_time), of_one(seed_time), of_one(edge_weight)},
             {replace, directed, disjoint, temporal_strategy}, random_seed);
  const Tensor rows = rows_of(found.edges[0]), targets = targets_of(found.edges[0]);
  return {csc ? targets : rows,
          csc ? rows : targets,
          tensor_of(found.nodes[0]),
          return_edge_id ? OptionalTensor(edges_of(found.edges[0])) : std::nullopt,
          found.nodes_per_hop[0],
          edges_per_hop(found, directed)};
}

// With torch_sparse's arguments and results.
std::tuple<Tensor, Tensor, Tensor, Tensor> neighbor_sample_csc(
    const Tensor& colptr, const Tensor& row, const Tensor& seed, const Shape& num_neighbors,
    bool replace, bool directed, const Tensor& random_seed) {
  SampledGraph graph(colptr, row, kByColumns);
  const std::vector<OptionalTensor> none(1);
  const sampling::Sample found =
      sample(graph, {graph.checked_rows("seed", squeezed(seed))}, hops_of(num_neighbors),
             {none, none, none, none}, {replace, directed, false, "uniform"}, random_seed);
  const auto& pieces = found.edges[0];
  return {tensor_of(found.nodes[0]), targets_of(pieces), rows_of(pieces), edges_of(pieces)};
}

// The stable ABI has no list of optional tensors, so a scalar stands for None.
std::vector<OptionalTensor> with_gaps(std::string_view name, const Tensors& list, size_t count,
                                      std::string_view what) {
  if (!list.empty() && list.size() != count) {
    fail(name, " must be empty or have a tensor for each of the ", count, " ", what, ", but has ",
         list.size());
  }
  std::vector<OptionalTensor> items(count);
  for (size_t i = 0; i < list.size(); ++i) {
    if (list[i].dim() > 0) items[i] = squeezed(list[i]);
  }
  return items;
}

std::tuple<Tensors, Tensors, Tensors, Tensors, Shape, Shape> hetero_neighbor_sample(
    const Shape& sources, const Shape& targets, const Tensors& rowptr, const Tensors& col,
    const Tensors& seed, const Shape& num_neighbors, const Tensors& node_time,
    const Tensors& edge_time, const Tensors& seed_time, const Tensors& edge_weight, bool csc,
    bool replace, bool directed, bool disjoint, std::string_view temporal_strategy,
    bool return_edge_id, const Tensor& random_seed) {
  const size_t relations = rowptr.size(), types = seed.size();
  check_types(sources, targets, relations, types);
  SampledGraph graph(rowptr, col, csc ? targets : sources, csc ? sources : targets);
  const Attributes given{with_gaps("node_time", node_time, types, "types"),
                         with_gaps("edge_time", edge_time, relations, "relations"),
                         with_gaps("seed_time", seed_time, types, "types"),
                         with_gaps("edge_weight", edge_weight, relations, "relations")};
  const sampling::Sample found =
      sample(graph, checked_seeds(seed),
             checked_counts("num_neighbors", num_neighbors, relations, "relations"), given,
             {replace, directed, disjoint, temporal_strategy}, random_seed);

  Tensors rows, columns, nodes, edges;
  for (const auto& pieces : found.edges) {
    (csc ? columns : rows).push_back(rows_of(pieces));
    (csc ? rows : columns).push_back(targets_of(pieces));
    if (return_edge_id) edges.push_back(edges_of(pieces));
  }
  Shape nodes_per_hop;
  for (size_t type = 0; type < types; ++type) {
    nodes.push_back(tensor_of(found.nodes[type]));
    for (const int64_t count : found.nodes_per_hop[type]) nodes_per_hop.push_back(count);
  }
  return {rows, columns, nodes, edges, nodes_per_hop, edges_per_hop(found, directed)};
}

constexpr void add_ops(TableLines& table) {
  table
      .op<neighbor_sample>(
          "opwheel::neighbor_sample(Tensor rowptr, Tensor col, Tensor seed, int[] num_neighbors, "
          "Tensor? node_time, Tensor? edge_time, Tensor? seed_time, Tensor? edge_weight, bool csc, "
          "bool replace, bool directed, bool disjoint, str temporal_strategy, bool return_edge_id, "
          "Tensor random_seed) -> (Tensor, Tensor, Tensor, Tensor?, SymInt[], SymInt[])")
      .draws("random_seed")
      .gives("row, col, node, edge, nodes_per_hop, edges_per_hop",
             "Samples a CSR graph around the seed nodes, with num_neighbors[i] edges of each node "
             "in hop i.");
  table
      .op<neighbor_sample_csc>(
          "opwheel::_neighbor_sample_csc(Tensor colptr, Tensor row, Tensor seed, int[] "
          "num_neighbors, "
          "bool replace, bool directed, Tensor random_seed) -> (Tensor, Tensor, Tensor, Tensor)")
      .draws("random_seed");
  table
      .op<hetero_neighbor_sample>(
          "opwheel::hetero_neighbor_sample(int[] sources, int[] targets, Tensor[] rowptr, "
          "Tensor[] col, Tensor[] seed, int[] num_neighbors, Tensor[] node_time, "
          "Tensor[] edge_time, Tensor[] seed_time, Tensor[] edge_weight, bool csc, bool replace, "
          "bool directed, bool disjoint, str temporal_strategy, bool return_edge_id, "
          "Tensor random_seed) -> (Tensor[], Tensor[], Tensor[], Tensor[], SymInt[], SymInt[])")
      .draws("random_seed")
      .gives("row, col, node, edge, nodes_per_hop, edges_per_hop",
             "neighbor_sample for several types of node, where relation i leads from the type "
             "sources[i] to targets[i].");

  table.alias(
      "pyg::neighbor_sample(Tensor rowptr, Tensor col, Tensor seed, int[] num_neighbors, "
      "Tensor? node_time=None, Tensor? edge_time=None, Tensor? seed_time=None, "
      "Tensor? edge_weight=None, bool csc=False, bool replace=False, bool directed=True, "
      "bool disjoint=False, str temporal_strategy=\"uniform\", bool return_edge_id=True) -> "
      "(Tensor, Tensor, Tensor, Tensor?, SymInt[], SymInt[])",
      "neighbor_sample(rowptr, col, seed, num_neighbors, node_time, edge_time, seed_time, "
      "edge_weight, csc, replace, directed, disjoint, temporal_strategy, return_edge_id, "
      "new_seed)");
  table.alias(
      "torch_sparse::neighbor_sample(Tensor colptr, Tensor row, Tensor seed, int[] num_neighbors, "
      "bool replace, bool directed) -> (Tensor, Tensor, Tensor, Tensor)",
      "_neighbor_sample_csc(colptr, row, seed, num_neighbors, replace, directed, new_seed)");
}

}  // namespace

extern constexpr OpFile neighbor_sample_ops = op_file<add_ops>;

}  // namespace opwheel::ops
