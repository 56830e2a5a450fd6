#include "kernels/edges/edges.h"

#include <cmath>

#include "kernels/common/careful_sum.h"
#include "kernels/common/counting_sort.h"
#include "kernels/common/indices.h"
#include "kernels/common/overflow.h"
#include "kernels/common/reduce_rows.h"
#include "kernels/common/simd.h"
#include "kernels/edges/terms.h"

namespace opwheel::kernels {
namespace {

// The edges and their weights by own node. The sort is stable, so sums keep the caller's order.
struct SortedEdges {
  SortedEdges(const Edges& given, const EdgeOperands& given_operands)
      : edges(given), operands(given_operands), ptr(scratch<int64_t>(given.own_nodes + 1)) {
    if (given.is_sorted) {
      pointers_from_sorted(given.own, given.count, given.own_nodes, ptr.get());
      return;
    }
    others = scratch<int64_t>(given.count);
    if (operands.weight) weights = scratch<char>(given.count, given.heads, size_of(operands.dtype));
    visit_wide_floating(operands.dtype, [&](auto element) { sort<decltype(element)>(); });
    edges.own = nullptr;
    edges.other = others.get();
    operands.weight = weights.get();
  }

  template <class T>
  void sort() {
    const int64_t *const other = edges.other, heads = edges.heads;
    int64_t* const to = others.get();
    const T* const weight = static_cast<const T*>(operands.weight);
    T* const weight_to = reinterpret_cast<T*>(weights.get());
    const auto place = [=](int64_t edge, int64_t end, const auto& places) {
      for (; !weight && edge < end; ++edge) to[places.take(edge, to)] = other[edge];
      for (; heads == 1 && edge < end; ++edge) {
        const int64_t j = places.take(edge, to, weight_to);
        to[j] = other[edge];
        weight_to[j] = weight[edge];
      }
      for (; edge < end; ++edge) {
        __builtin_prefetch(weight_to + places.later(edge) * heads, 1);
        const int64_t j = places.take(edge, to);
        to[j] = other[edge];
        copy_row(weight + edge * heads, heads, weight_to + j * heads);
      }
    };
    counting_sort(edges.own, edges.count, edges.own_nodes, ptr.get(), place);
  }

  int64_t cost_of_node() const {
    return (edges.count / edges.own_nodes + 1) * edges.heads * edges.channels;
  }

  Edges edges;
  EdgeOperands operands;
  Scratch<int64_t> ptr, others;
  Scratch<char> weights;
};

// These two write what is not finite: Note [Sums of groups].

template <class Terms, class T = typename Terms::Element>
void sum_nodes_carefully(const Terms& terms, const int64_t* ptr, void* sums, int64_t first_node,
                         int64_t last_node) {
  T* const out = static_cast<T*>(sums);
  for (int64_t at = first_node * terms.width; at < last_node * terms.width; ++at) {
    if (std::isfinite(out[at])) continue;
    const int64_t node = at / terms.width, column = at % terms.width;
    CarefulSum<T> sum{};
    for (int64_t edge = ptr[node]; edge < ptr[node + 1]; ++edge) {
      const T weight = terms.weight_of(edge, column / terms.edges.channels);
      sum = sum + sum.of(terms.term(ReadOne{}, terms.rows_of(edge, node), column, weight), weight);
    }
    out[at] = sum.result(1, Reduce::Sum);
  }
}

template <class Terms, class T = typename Terms::Element>
void sum_edges_carefully(const Terms& terms, void* sums, int64_t first_edge, int64_t last_edge) {
  T* const out = static_cast<T*>(sums);
  const Edges& edges = terms.edges;
  for (int64_t at = first_edge * edges.heads; at < last_edge * edges.heads; ++at) {
    if (std::isfinite(out[at])) continue;
    const int64_t edge = at / edges.heads, head = at % edges.heads;
    const EdgeRows rows = terms.rows_of(edge, edges.own[edge]);
    CarefulSum<T> sum{};
    for (int64_t column = head * edges.channels; column < (head + 1) * edges.channels; ++column) {
      sum = sum + sum.of(terms.term(ReadOne{}, rows, column, terms.weight_of(edge, head)),
                         terms.factor(ReadOne{}, rows, column));
    }
    out[at] = sum.result(1, Reduce::Sum);
  }
}

bool has_results(const Edges& edges) {
  return edges.own_nodes > 0 && edges.heads > 0 && edges.channels > 0;
}

}  // namespace

void sum_into_nodes(const Edges& edges, const EdgeOperands& operands, void* out) {
  if (!has_results(edges)) return;
  const SortedEdges sorted(edges, operands);
  const int64_t* const ptr = sorted.ptr.get();
  if (operands.term == Term::Other && edges.heads == 1) {
    RowGroups layout{1, edges.other_nodes, edges.channels, edges.own_nodes, edges.count, ptr};
    layout.rows = sorted.edges.other;
    layout.weights = sorted.operands.weight;
    return reduce_rows({Reduce::Sum, operands.dtype, operands.other, nullptr, out, nullptr},
                       layout);
  }
  const auto sum = OPWHEEL_FOR_CPU(sum_node_range);
  parallel_for(edges.own_nodes, sorted.cost_of_node(), [&](int64_t begin, int64_t end) {
    if (!overflows([&] { sum(sorted.edges, ptr, sorted.operands, out, begin, end); })) return;
    visit_terms(sorted.edges, sorted.operands,
                [&](const auto& terms) { sum_nodes_carefully(terms, ptr, out, begin, end); });
  });
}

void sum_over_edges(const Edges& edges, const EdgeOperands& operands, void* out) {
  const int64_t nodes = edges.own_nodes, width = edges.heads * edges.channels, ptr[] = {0, nodes};
  const auto of_nodes = scratch<char>(nodes, width, size_of(operands.dtype));
  sum_into_nodes(edges, operands, of_nodes.get());
  reduce_rows({Reduce::Sum, operands.dtype, of_nodes.get(), nullptr, out, nullptr},
              {1, nodes, width, 1, nodes, ptr});
}

void sum_over_channels(const Edges& edges, const EdgeOperands& operands, void* out) {
  const auto sum = OPWHEEL_FOR_CPU(sum_edge_range);
  parallel_for(edges.count, edges.heads * edges.channels, [&](int64_t begin, int64_t end) {
    if (!overflows([&] { sum(edges, operands, out, begin, end); })) return;
    visit_terms(edges, operands,
                [&](const auto& terms) { sum_edges_carefully(terms, out, begin, end); });
  });
}

void extremes_of_nodes(const Edges& edges, const EdgeOperands& operands, const Extremes& extremes) {
  if (!has_results(edges)) return;
  const SortedEdges sorted(edges, operands);
  const auto find = OPWHEEL_FOR_CPU(extremes_of_node_range);
  parallel_for(edges.own_nodes, sorted.cost_of_node(), [&](int64_t begin, int64_t end) {
    find(sorted.edges, sorted.ptr.get(), sorted.operands, extremes, begin, end);
  });
}

}  // namespace opwheel::kernels
