// Message passing along a list of edges: sums and extremes into nodes, and scores of edges.
#include "kernels/edges/edges.h"

#include <utility>

#include "ops/checks.h"
#include "ops/table_lines.h"
#include "ops/tensors.h"

namespace opwheel::ops {
namespace {

using kernels::Term;

// One end of each edge.
struct End {
  End(std::string_view name, const Tensor& tensor, int64_t nodes, std::string_view bound)
      : index(name, tensor), nodes(nodes) {
    index.check_below(nodes, bound);
  }

  Indices index;
  int64_t nodes;
};

// `rows` is [nodes, ..., channels], and the dimensions between those two are the heads.
kernels::Edges edges_of(const End& own, const End& other, const Tensor& rows) {
  return {own.index.data(), other.index.data(),   own.index.count(),
          own.nodes,        other.nodes,          product(rows.shape(), 1, rows.dim() - 1),
          rows.size(-1),    own.index.is_sorted()};
}

Shape score_shape(const End& end, const Tensor& rows) {
  Shape shape = with_size(rows.shape(), 0, end.index.count());
  shape.pop_back();
  return shape;
}

const Tensor& checked_rows(std::string_view name, const Tensor& rows) {
  check_floating(name, rows);
  check_rank_at_least(name, rows, 2);
  return rows;
}

int64_t checked_size(int64_t dim_size) {
  check_size("dim_size", dim_size);
  return dim_size;
}

// What edges carry from their sources to their targets, widened.
struct Messages {
  Messages(const Tensor& src, const Tensor& sources, const Tensor& targets,
           const OptionalTensor& weights, int64_t dim_size)
      : dtype(wide(checked_rows("src", src).dtype())),
        source("source", sources, src.size(0), "the count of src's rows is"),
        target("target", targets, checked_size(dim_size), "dim_size is"),
        rows(dense(src, dtype)),
        result_shape(with_size(src.shape(), 0, dim_size)) {
    check_shape("target", targets, sources.shape());
    if (!weights) return;
    check_dtype("weight", *weights, src.dtype());
    check_shape("weight", *weights, score_shape(source, src));
    weight = dense(weights, dtype);
  }

  // Without weights, the heads are as one.
  kernels::Edges by(const End& own, const End& other) const {
    kernels::Edges edges = edges_of(own, other, rows);
    if (!weight) edges.channels *= std::exchange(edges.heads, 1);
    return edges;
  }
  kernels::Edges by_target() const { return by(target, source); }
  kernels::EdgeOperands operands() const {
    return {Term::Other, dtype, nullptr, rows.data(), data_or_null(weight)};
  }

  DType dtype;
  End source, target;
  Tensor rows;
  Shape result_shape;
  OptionalTensor weight;
};

Tensor edge_sum(const Tensor& src, const Tensor& source, const Tensor& target,
                const OptionalTensor& weight, int64_t dim_size) {
  const Messages messages(src, source, target, weight, dim_size);
  const Tensor out = allocate(messages.result_shape, messages.dtype);
  if (out.numel() > 0) {
    OPWHEEL_KERNEL(sum_into_nodes)(messages.by_target(), messages.operands(), out.data());
  }
  return dense(out, src.dtype());
}

Tensor edge_extreme(const Tensor& src, const Tensor& source, const Tensor& target,
                    const OptionalTensor& weight, int64_t dim_size, bool largest) {
  const Messages messages(src, source, target, weight, dim_size);
  const Tensor out = allocate(messages.result_shape, messages.dtype);
  if (out.numel() > 0) {
    OPWHEEL_KERNEL(extremes_of_nodes)(messages.by_target(), messages.operands(),
                                      {largest, out.data()});
  }
  return dense(out, src.dtype());
}

// The extremes are found again as the ties are counted, so the result need not be kept.
std::tuple<Tensor, Tensor> edge_extreme_backward(const Tensor& out_grad, const Tensor& src,
                                                 const Tensor& source, const Tensor& target,
                                                 const OptionalTensor& weight, int64_t dim_size,
                                                 bool largest) {
  const Messages messages(src, source, target, weight, dim_size);
  const Tensor grad = checked_grad(out_grad, messages.result_shape, src.dtype());
  const DType dtype = messages.dtype;
  const Tensor best = allocate(grad.shape(), dtype), shares = allocate(grad.shape(), dtype);
  if (best.numel() > 0) {
    OPWHEEL_KERNEL(extremes_of_nodes)(messages.by_target(), messages.operands(),
                                      {largest, best.data(), grad.data(), shares.data()});
  }
  const kernels::Edges edges = messages.by(messages.source, messages.target);
  kernels::EdgeOperands ties{Term::Tie, dtype, messages.rows.data(), best.data(),
                             data_or_null(messages.weight)};
  ties.shares = shares.data();
  const Tensor src_grad = allocate(src.shape(), dtype);
  // Empty and not None, since autograd can batch only ops whose results are all tensors.
  const Tensor weight_grad = allocate(weight ? weight->shape() : Shape{0}, dtype);
  if (src_grad.numel() > 0) OPWHEEL_KERNEL(sum_into_nodes)(edges, ties, src_grad.data());
  if (weight) OPWHEEL_KERNEL(sum_over_channels)(edges, ties, weight_grad.data());
  return {dense(src_grad, src.dtype()), dense(weight_grad, src.dtype())};
}

// The rows at an edge's two ends, widened.
struct Pairs {
  Pairs(const Tensor& lefts, const Tensor& rights, const Tensor& left_index,
        const Tensor& right_index)
      : given(checked_rows("left", lefts).dtype()),
        left("left_index", left_index, lefts.size(0), "the count of left's rows is"),
        right("right_index", right_index, checked_rows("right", rights).size(0),
              "the count of right's rows is"),
        left_rows(dense(lefts, wide(given))),
        right_rows(dense(rights, wide(rights.dtype()))) {
    check_dtype("right", rights, given);
    check_shape("right", rights, with_size(lefts.shape(), 0, right.nodes));
    check_shape("right_index", right_index, left_index.shape());
  }

  Tensor wide_att(const Tensor& att) const {
    const Shape shape = left_rows.shape();
    check_dtype("att", att, given);
    check_shape("att", att, Shape(shape.begin() + 1, shape.end()));
    return dense(att, wide(given));
  }

  Tensor scores(Term term, const void* att, double negative_slope) const {
    const Tensor out = allocate(score_shape(left, left_rows), wide(given));
    OPWHEEL_KERNEL(sum_over_channels)(
        edges_of(left, right, left_rows),
        {term, out.dtype(), left_rows.data(), right_rows.data(), nullptr, att, negative_slope},
        out.data());
    return dense(out, given);
  }

  DType given;
  End left, right;
  Tensor left_rows, right_rows;
};

Tensor edge_dot(const Tensor& left, const Tensor& right, const Tensor& left_index,
                const Tensor& right_index) {
  return Pairs(left, right, left_index, right_index).scores(Term::Other, nullptr, 0);
}

Tensor edge_leaky_dot(const Tensor& left, const Tensor& right, const Tensor& left_index,
                      const Tensor& right_index, const Tensor& att, double negative_slope) {
  const Pairs pairs(left, right, left_index, right_index);
  return pairs.scores(Term::Activation, pairs.wide_att(att).data(), negative_slope);
}

std::tuple<Tensor, Tensor, Tensor> edge_leaky_dot_backward(
    const Tensor& out_grad, const Tensor& left, const Tensor& right, const Tensor& left_index,
    const Tensor& right_index, const Tensor& att, double negative_slope) {
  const Pairs pairs(left, right, left_index, right_index);
  const Tensor factors = pairs.wide_att(att);
  const Tensor grad = checked_grad(out_grad, score_shape(pairs.left, left), pairs.given);
  const auto gradient = [&](const Tensor& of, const auto& sum, Term term, bool by_left) {
    const Tensor out = allocate(of.shape(), grad.dtype());
    kernels::EdgeOperands operands{
        term,        grad.dtype(),   pairs.left_rows.data(), pairs.right_rows.data(),
        grad.data(), factors.data(), negative_slope};
    if (!by_left) std::swap(operands.own, operands.other);
    const End &own = by_left ? pairs.left : pairs.right,
              &other = by_left ? pairs.right : pairs.left;
    if (out.numel() > 0) sum(edges_of(own, other, left), operands, out.data());
    return dense(out, pairs.given);
  };
  return {gradient(left, OPWHEEL_KERNEL(sum_into_nodes), Term::Slope, true),
          gradient(right, OPWHEEL_KERNEL(sum_into_nodes), Term::Slope, false),
          gradient(att, OPWHEEL_KERNEL(sum_over_edges), Term::Activation, true)};
}

#define MESSAGES "Tensor src, Tensor source, Tensor target, Tensor? weight, SymInt dim_size"
#define PAIRS "Tensor left, Tensor right, Tensor left_index, Tensor right_index"

constexpr void add_ops(TableLines& table) {
  table
      .op<edge_sum>("opwheel::edge_sum(" MESSAGES ") -> Tensor",
                    {{"src", "edge_sum(grad, target, source, weight, src.size(0))"},
                     {"weight", "edge_dot(src, grad, source, target)"}},
                    AutocastLike{"src"})
      .linear_in("src")
      .linear_in("weight")
      .gives("output", "Adds weight[e] times src[source[e]] to row target[e], head by head.");
  table
      .op<edge_dot>("opwheel::edge_dot(" PAIRS ") -> Tensor",
                    {{"left", "edge_sum(right, right_index, left_index, grad, left.size(0))"},
                     {"right", "edge_sum(left, left_index, right_index, grad, right.size(0))"}},
                    AutocastLike{"left"})
      .linear_in("left")
      .linear_in("right")
      .gives("output", "The dot products of left[left_index] and right[right_index], by head.");

  table
      .op<edge_leaky_dot>(
          "opwheel::edge_leaky_dot(" PAIRS ", Tensor att, float negative_slope=0.2) -> Tensor",
          {{"left, right, att",
            "_edge_leaky_dot_backward(grad, left, right, left_index, right_index, att, "
            "negative_slope)"}},
          AutocastLike{"left"})
      .gives("output",
             "The dot products of att and leaky_relu(left[left_index] + right[right_index]).");
  table.op<edge_leaky_dot_backward>(
      "opwheel::_edge_leaky_dot_backward(Tensor out_grad, " PAIRS
      ", Tensor att, float negative_slope=0.2) -> (Tensor, Tensor, Tensor)",
      {{"out_grad, left, right, att", "unsupported"}});

  // PyTorch Geometric's min and max, in which NaN wins and a tie shares the gradient.
  table.op<edge_extreme>(
      "opwheel::_edge_extreme(" MESSAGES ", bool largest) -> Tensor",
      {{"src, weight",
        "_edge_extreme_backward(grad, src, source, target, weight, dim_size, largest)"}});
  table.op<edge_extreme_backward>("opwheel::_edge_extreme_backward(Tensor out_grad, " MESSAGES
                                  ", bool largest) -> (Tensor, Tensor)",
                                  {{"out_grad, src, weight", "unsupported"}});
}

}  // namespace

extern constexpr OpFile edges_ops = op_file<add_ops>;

}  // namespace opwheel::ops
