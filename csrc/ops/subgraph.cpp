// Parts of a graph that given nodes decide, with those nodes numbered anew.
#include <algorithm>
#include <cstring>

#include "ops/sampling.h"
#include "ops/table_lines.h"

namespace opwheel::ops {
namespace {

using sampling::NodeSet;
using sampling::Picks;

Picks edges_between(const SampledGraph& graph, std::string_view name, const Tensor& nodes) {
  const NodeSet set(graph.checked_rows(name, nodes), NodeSet::Repeats::Last);
  return graph.read(
      [&] { return pick_within(graph.relations[0], set.between(0, set.size()), set); });
}

std::tuple<Tensor, Tensor, OptionalTensor> subgraph(const Tensor& rowptr, const Tensor& col,
                                                    const Tensor& nodes, bool return_edge_id) {
  const Picks picks = edges_between(SampledGraph(rowptr, col), "nodes", nodes);
  return {tensor_of(picks.offsets), targets_of(picks),
          return_edge_id ? OptionalTensor(edges_of(picks)) : std::nullopt};
}

std::tuple<Tensor, Tensor, Tensor> saint_subgraph(const Tensor& idx, const Tensor& rowptr,
                                                  const Tensor& col) {
  const Picks picks = edges_between(SampledGraph(rowptr, col), "idx", idx);
  const Tensor rows = allocate({picks.count()}, DType::Int64);
  write_rows(picks, 0, data_of<int64_t>(rows));
  return {rows, targets_of(picks), edges_of(picks)};
}

std::tuple<Tensor, Tensor> relabel(const Tensor& col, const Tensor& idx) {
  index_column("col", col);
  NodeSet nodes(checked_nodes("idx", idx), NodeSet::Repeats::Last);
  const Tensor places = tensor_of(Indices("col", col).data(), col.numel());
  nodes.add(data_of<int64_t>(places), nullptr, places.numel());
  return {places, tensor_of(nodes)};
}

Picks all_edges_of(const SampledGraph& graph, const std::vector<int64_t>& rows) {
  sampling::Streams unused{0};
  const sampling::Frontier frontier{rows.data(), static_cast<int64_t>(rows.size())};
  return graph.read([&] { return pick(graph.relations[0], frontier, {-1}, unused); });
}

Tensor values_of(const Picks& picks, const Tensor& value) {
  const sampling::Column all = column_of("value", value);
  const Tensor picked = allocate({picks.count()}, value.dtype());
  visit_bits(value.dtype(), [&](auto bits) {
    auto* const out = data_of<decltype(bits)>(picked);
    for (int64_t i = 0; i < picks.count(); ++i) {
      std::memcpy(out + i, all.at(picks.edges[i]), sizeof bits);
    }
  });
  return picked;
}

std::tuple<Tensor, Tensor, OptionalTensor, Tensor> relabel_one_hop(const Tensor& rowptr,
                                                                   const Tensor& col,
                                                                   const OptionalTensor& value,
                                                                   const Tensor& idx,
                                                                   bool bipartite) {
  const SampledGraph graph(rowptr, col);
  if (value) {
    check_real("value", *value);
    check_shape("value", *value, col.shape());
  }
  NodeSet nodes(graph.checked_rows("idx", idx), NodeSet::Repeats::Last);
  Picks picks = all_edges_of(graph, nodes.nodes());
  nodes.add(picks.targets.get(), nullptr, picks.count());
  if (!bipartite) picks.offsets.resize(nodes.size() + 1, picks.count());
  return {tensor_of(picks.offsets), targets_of(picks),
          value ? OptionalTensor(values_of(picks, *value)) : std::nullopt, tensor_of(nodes)};
}

Tensor relabel_one_hop_backward(const Tensor& out_grad, const Tensor& rowptr, const Tensor& col,
                                const Tensor& idx) {
  const SampledGraph graph(rowptr, col);
  const Picks picks = all_edges_of(graph, graph.checked_rows("idx", idx));
  check_floating("out_grad", out_grad);
  check_shape("out_grad", out_grad, {picks.count()});
  const Tensor terms = dense(out_grad, DType::Float64),
               sums = allocate(col.shape(), DType::Float64);
  double* const out = data_of<double>(sums);
  std::fill_n(out, sums.numel(), 0.0);
  const double* const term = data_of<double>(terms);
  for (int64_t i = 0; i < picks.count(); ++i) out[picks.edges[i]] += term[i];
  return dense(sums, out_grad.dtype());
}

#define SUBGRAPH \
  "(Tensor rowptr, Tensor col, Tensor nodes, bool return_edge_id) -> (Tensor, Tensor, Tensor?)"
#define RELABEL "(Tensor col, Tensor idx) -> (Tensor, Tensor)"
#define ONE_HOP                                                                \
  "(Tensor rowptr, Tensor col, Tensor? value, Tensor idx, bool bipartite) -> " \
  "(Tensor, Tensor, Tensor?, Tensor)"

constexpr void add_ops(TableLines& table) {
  table.op<subgraph>("opwheel::subgraph" SUBGRAPH)
      .gives("rowptr, col, edge", "The edges of a CSR graph between the nodes, in CSR form.");
  table
      .op<saint_subgraph>(
          "opwheel::saint_subgraph(Tensor idx, Tensor rowptr, Tensor col) -> "
          "(Tensor, Tensor, Tensor)")
      .gives("row, col, edge", "The edges of a CSR graph between the nodes idx, as pairs.");
  table.op<relabel>("opwheel::relabel" RELABEL)
      .gives("col, node",
             "Numbers the nodes of col anew: first those of idx, and then the others.");
  table
      .op<relabel_one_hop>("opwheel::relabel_one_hop" ONE_HOP,
                           {{"value", "_relabel_one_hop_backward(grad2, rowptr, col, idx)"}})
      .gives("rowptr, col, value, node",
             "The rows idx of a CSR matrix, with its columns numbered as by relabel.");
  table.op<relabel_one_hop_backward>(
      "opwheel::_relabel_one_hop_backward(Tensor out_grad, Tensor rowptr, Tensor col, Tensor idx) "
      "-> Tensor",
      {{"out_grad", "unsupported"}});

  table.alias("pyg::subgraph" SUBGRAPH, "subgraph(rowptr, col, nodes, return_edge_id)");
  table.alias(
      "torch_sparse::saint_subgraph(Tensor idx, Tensor rowptr, Tensor row, Tensor col) -> "
      "(Tensor, Tensor, Tensor)",
      "saint_subgraph(idx, rowptr, col)");
  table.alias("torch_sparse::relabel" RELABEL, "relabel(col, idx)");
  table.alias("torch_sparse::relabel_one_hop" ONE_HOP,
              "relabel_one_hop(rowptr, col, value, idx, bipartite)");
}

}  // namespace

extern constexpr OpFile subgraph_ops = op_file<add_ops>;

}  // namespace opwheel::ops
