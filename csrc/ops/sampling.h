// What the samplers' ops share: reading a graph where it lies, its errors, and the results.
#pragma once

#include "binding/operator.h"
#include "kernels/sampling/samplers.h"
#include "ops/checks.h"
#include "ops/tensors.h"

namespace opwheel::ops {

namespace sampling = kernels::sampling;

// An op's names for the two halves of its graph.
struct GraphNames {
  std::string_view rowptr = "rowptr", col = "col";
};
constexpr GraphNames kByColumns{"colptr", "row"};

// One of [n, 1] as a vector, and any other as it is. Loaders pass on such seeds, times and weights.
Tensor squeezed(const Tensor& tensor);

// Of a vector. Its values are not read.
sampling::Column column_of(std::string_view name, const Tensor& tensor);
// The same for one that must be of int32 or int64, and on the CPU.
sampling::Column index_column(std::string_view name, const Tensor& tensor);

// Nodes that the caller names.
std::vector<int64_t> checked_nodes(std::string_view name, const Tensor& nodes);
// Those of each type.
std::vector<std::vector<int64_t>> checked_seeds(const Tensors& seed);

// See Note [A batch costs what it samples]. Its tensors must outlive it.
class SampledGraph {
 public:
  // Of one type of node.
  SampledGraph(const Tensor& rowptr, const Tensor& col, GraphNames names = {});
  // With edges that are only numbered.
  explicit SampledGraph(const Tensor& rowptr);
  // Relation i leads from the type from[i], whose nodes are its rows, to the type to[i].
  SampledGraph(const Tensors& rowptr, const Tensors& col, const Shape& from, const Shape& to,
               GraphNames names = {});

  // "col", or "col[2]" where the arguments are lists.
  std::string name_of(std::string_view argument, int64_t number) const;

  // The same as checked_nodes, for a graph of one type, in which each must have a row.
  std::vector<int64_t> checked_rows(std::string_view name, const Tensor& nodes) const;

  // Gives what `body` does, and puts a fault of the graph into words.
  template <class Body>
  auto read(const Body& body) const {
    try {
      return body();
    } catch (const sampling::Fault& fault) {
      explain(fault);
    }
  }

  std::vector<sampling::Relation> relations;

 private:
  void add(const Tensor& rowptr, const Tensor* col, int64_t from, int64_t to);
  [[noreturn]] void explain(const sampling::Fault& fault) const;

  GraphNames names_;
  bool has_lists_ = false;
};

// That `sources` and `targets` have a type for each of the relations.
void check_types(const Shape& sources, const Shape& targets, size_t relations, size_t types);
// A count for each hop, for each of `rows` relations or types, which `what` names.
sampling::Counts checked_counts(std::string_view name, const Shape& counts, size_t rows,
                                std::string_view what);

Tensor tensor_of(const int64_t* values, int64_t count);
Tensor tensor_of(const std::vector<int64_t>& values);
// [n], or [n, 2] with the batch in front if the set is disjoint.
Tensor tensor_of(const sampling::NodeSet& nodes);

// One value for each edge of the pieces.
Tensor rows_of(const std::vector<sampling::Piece>& pieces);
Tensor targets_of(const std::vector<sampling::Piece>& pieces);
Tensor edges_of(const std::vector<sampling::Piece>& pieces);

inline Tensor targets_of(const sampling::Picks& picks) {
  return tensor_of(picks.targets.get(), picks.count());
}
inline Tensor edges_of(const sampling::Picks& picks) {
  return tensor_of(picks.edges.get(), picks.count());
}

}  // namespace opwheel::ops
