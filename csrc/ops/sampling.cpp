#include "ops/sampling.h"

#include <algorithm>

#include "kernels/common/parallel.h"

namespace opwheel::ops {
namespace {

using sampling::Piece;

void check_on_cpu(std::string_view name, const Tensor& tensor) {
  if (tensor.device().is_cpu()) return;
  fail(name, " is on cuda:", tensor.device().index, ", but graphs are sampled on the CPU");
}

void copy(const int64_t* values, int64_t count, int64_t* out) {
  kernels::parallel_for(count, 0, [&](int64_t begin, int64_t end) {
    std::copy(values + begin, values + end, out + begin);
  });
}

// `write(piece, out)` fills in the values of one.
template <class Write>
Tensor joined(const std::vector<Piece>& pieces, const Write& write) {
  int64_t count = 0;
  for (const Piece& piece : pieces) count += piece.picks.count();
  const Tensor whole = allocate({count}, DType::Int64);
  int64_t* out = data_of<int64_t>(whole);
  for (const Piece& piece : pieces) {
    write(piece, out);
    out += piece.picks.count();
  }
  return whole;
}

}  // namespace

Tensor squeezed(const Tensor& tensor) {
  if (tensor.dim() != 2 || tensor.size(1) != 1) return tensor;
  return tensor.view({tensor.size(0)}, {tensor.strides()[0]});
}

sampling::Column index_column(std::string_view name, const Tensor& tensor) {
  check_on_cpu(name, tensor);
  check_index_dtype(name, tensor);
  return column_of(name, tensor);
}

sampling::Column column_of(std::string_view name, const Tensor& tensor) {
  check_rank(name, tensor, 1);
  // A tensor of one element may have any stride.
  const int64_t stride = tensor.numel() > 1 ? tensor.strides()[0] : 0;
  return {data_of<const char>(tensor), tensor.numel(), stride * size_of(tensor.dtype()),
          tensor.dtype()};
}

std::vector<int64_t> checked_nodes(std::string_view name, const Tensor& nodes) {
  check_on_cpu(name, nodes);
  const Indices checked(name, nodes);
  return {checked.data(), checked.data() + checked.count()};
}

std::vector<std::vector<int64_t>> checked_seeds(const Tensors& seed) {
  std::vector<std::vector<int64_t>> seeds;
  for (const Tensor& nodes : seed) {
    seeds.push_back(checked_nodes(text("seed[", seeds.size(), "]"), squeezed(nodes)));
  }
  return seeds;
}

SampledGraph::SampledGraph(const Tensor& rowptr, const Tensor& col, GraphNames names)
    : names_(names) {
  add(rowptr, &col, 0, 0);
}

SampledGraph::SampledGraph(const Tensor& rowptr) { add(rowptr, nullptr, 0, 0); }

SampledGraph::SampledGraph(const Tensors& rowptr, const Tensors& col, const Shape& from,
                           const Shape& to, GraphNames names)
    : names_(names), has_lists_(true) {
  if (col.size() != rowptr.size()) {
    fail(names.col, " has ", col.size(), " tensors, but ", names.rowptr, " has ", rowptr.size());
  }
  for (size_t i = 0; i < rowptr.size(); ++i) add(rowptr[i], &col[i], from[i], to[i]);
}

void SampledGraph::add(const Tensor& rowptr, const Tensor* col, int64_t from, int64_t to) {
  const int64_t number = relations.size();
  sampling::Relation& added = relations.emplace_back();
  added.number = number, added.source = from, added.target = to;
  const std::string name = name_of(names_.rowptr, number);
  added.rowptr = index_column(name, rowptr);
  if (rowptr.numel() == 0) fail(name, " must not be empty, but has shape [0]");
  added.col =
      col ? index_column(name_of(names_.col, number), *col) : sampling::Column{nullptr, kMostBytes};
}

std::string SampledGraph::name_of(std::string_view argument, int64_t number) const {
  return has_lists_ ? text(argument, "[", number, "]") : text(argument);
}

std::vector<int64_t> SampledGraph::checked_rows(std::string_view name, const Tensor& nodes) const {
  const Indices checked(name, nodes);
  checked.check_below(relations[0].rowptr.size - 1, "the count of nodes is");
  return {checked.data(), checked.data() + checked.count()};
}

void SampledGraph::explain(const sampling::Fault& fault) const {
  using Kind = sampling::Fault::Kind;
  const sampling::Relation& relation = relations[fault.relation];
  const int64_t where = fault.where;
  const auto name = [&](std::string_view argument) { return name_of(argument, fault.relation); };
  const std::string rowptr = name(names_.rowptr), col = name(names_.col);
  const std::string time =
      relation.edge_time ? name("edge_time") : name_of("node_time", relation.target);
  switch (fault.kind) {
    case Kind::NoRow:
      fail("the sample has reached node ", where, ", but ", rowptr, " has only ",
           relation.rowptr.size - 1, " nodes");
    case Kind::BadRow:
      fail(rowptr, " must be sorted and within 0 and ", relation.col.size, " edges, but holds ",
           relation.rowptr[where], " and ", relation.rowptr[where + 1], " at position ", where);
    case Kind::NegativeTarget:
      fail(col, " must not be negative, but holds ", relation.col[where], " at position ", where);
    case Kind::NoTime:
      fail(col, " holds ", relation.col[where], " at position ", where, ", but the size of ", time,
           " is ", relation.target_time->size);
    case Kind::UnsortedTimes:
      fail("the edges of node ", where, " are not sorted by ", time,
           ". Sort each node's edges, or pass temporal_strategy=\"unsorted\"");
    case Kind::BadWeight:
      fail(name("edge_weight"), " must be finite and not negative, but holds ", fault.weight,
           " at position ", where);
    case Kind::NoWeight:
      fail(name("edge_weight"), " is 0 for every edge that node ", where,
           " could draw, and replace is true");
    case Kind::Changed: break;
  }
  fail(rowptr, ", ", col, " or ", time, " changed during the call");
}

void check_types(const Shape& sources, const Shape& targets, size_t relations, size_t types) {
  for (const auto& [name, list] : {std::pair("sources", &sources), {"targets", &targets}}) {
    if (list->size() != relations) {
      fail(name, " must have a type for each of the ", relations, " relations, but is ", *list);
    }
    for (const int64_t type : *list) {
      if (type >= 0 && type < static_cast<int64_t>(types)) continue;
      fail(name, " holds ", type, ", but seed has ", types, " types of node");
    }
  }
}

sampling::Counts checked_counts(std::string_view name, const Shape& counts, size_t rows,
                                std::string_view what) {
  if (rows ? counts.size() % rows : counts.size()) {
    fail(name, " must have equally many counts for each of the ", rows, " ", what, ", but is ",
         counts);
  }
  return {counts.data(), static_cast<int64_t>(rows ? counts.size() / rows : 0)};
}

Tensor tensor_of(const int64_t* values, int64_t count) {
  const Tensor tensor = allocate({count}, DType::Int64);
  copy(values, count, data_of<int64_t>(tensor));
  return tensor;
}

Tensor tensor_of(const std::vector<int64_t>& values) {
  return tensor_of(values.data(), values.size());
}

Tensor tensor_of(const sampling::NodeSet& nodes) {
  if (!nodes.is_disjoint()) return tensor_of(nodes.nodes());
  const Tensor pairs = allocate({nodes.size(), 2}, DType::Int64);
  int64_t* const out = data_of<int64_t>(pairs);
  kernels::parallel_for(nodes.size(), 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      out[2 * i] = nodes.batches()[i];
      out[2 * i + 1] = nodes.nodes()[i];
    }
  });
  return pairs;
}

Tensor rows_of(const std::vector<Piece>& pieces) {
  return joined(pieces, [](const Piece& piece, int64_t* out) {
    sampling::write_rows(piece.picks, piece.first_row, out);
  });
}

Tensor targets_of(const std::vector<Piece>& pieces) {
  return joined(pieces, [](const Piece& piece, int64_t* out) {
    copy(piece.picks.targets.get(), piece.picks.count(), out);
  });
}

Tensor edges_of(const std::vector<Piece>& pieces) {
  return joined(pieces, [](const Piece& piece, int64_t* out) {
    copy(piece.picks.edges.get(), piece.picks.count(), out);
  });
}

}  // namespace opwheel::ops
