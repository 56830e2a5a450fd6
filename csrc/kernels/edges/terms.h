// The arithmetic of Note [Terms of an edge], for vectors, scalars and CUDA alike.
#pragma once

#include <type_traits>

#include "kernels/common/portable.h"
#include "kernels/edges/edges.h"

namespace opwheel::kernels {
namespace {

// Where an edge's two rows start.
struct EdgeRows {
  int64_t own, other;
};

struct ReadOne {
  template <class T>
  OPWHEEL_PORTABLE T operator()(const T* from) const {
    return *from;
  }
};

// `read` gives a vector or a scalar from an address.
template <Term K, class T>
struct EdgeTerms {
  using Element = T;
  static constexpr Term kTerm = K;

  EdgeTerms(const Edges& edges, const EdgeOperands& operands)
      : edges(edges),
        width(edges.heads * edges.channels),
        own(static_cast<const T*>(operands.own)),
        other(static_cast<const T*>(operands.other)),
        weight(static_cast<const T*>(operands.weight)),
        att(static_cast<const T*>(operands.att)),
        shares(static_cast<const T*>(operands.shares)),
        negative_slope(static_cast<T>(operands.negative_slope)) {}

  OPWHEEL_PORTABLE EdgeRows rows_of(int64_t edge, int64_t own_node) const {
    return {own_node * width, edges.other[edge] * width};
  }

  OPWHEEL_PORTABLE T weight_of(int64_t edge, int64_t head) const {
    return weight ? weight[edge * edges.heads + head] : 1;
  }

  template <class Read>
  OPWHEEL_PORTABLE auto term(Read read, EdgeRows rows, int64_t column, T edge_weight) const {
    const auto theirs = read(other + rows.other + column);
    using V = std::remove_const_t<decltype(theirs)>;
    if constexpr (K == Term::Other) {
      return theirs;
    } else if constexpr (K == Term::Tie) {
      const V message = read(own + rows.own + column) * edge_weight;
      return (message == theirs ? V{} + 1 : V{}) * read(shares + rows.other + column);
    } else {
      const V sum = read(own + rows.own + column) + theirs;
      const V value = K == Term::Slope ? read(att + column) : sum;
      return sum > 0 ? value : value * negative_slope;
    }
  }

  // What a sum over the channels multiplies the term by.
  template <class Read>
  OPWHEEL_PORTABLE auto factor(Read read, EdgeRows rows, int64_t column) const {
    return read(K == Term::Activation ? att + column : own + rows.own + column);
  }

  Edges edges;
  int64_t width;
  const T *own, *other, *weight, *att, *shares;
  T negative_slope;
};

template <class Body>
void visit_terms(const Edges& edges, const EdgeOperands& operands, const Body& body) {
  visit_wide_floating(operands.dtype, [&](auto element) {
    using T = decltype(element);
    switch (operands.term) {
      case Term::Other: return body(EdgeTerms<Term::Other, T>(edges, operands));
      case Term::Activation: return body(EdgeTerms<Term::Activation, T>(edges, operands));
      case Term::Slope: return body(EdgeTerms<Term::Slope, T>(edges, operands));
      case Term::Tie: return body(EdgeTerms<Term::Tie, T>(edges, operands));
    }
  });
}

// As in torch's scatter_reduce into zeros, which PyTorch Geometric calls: at an extreme of 0, the
// zero that was there takes a share too, and nothing ties with NaN.
template <class V>
OPWHEEL_PORTABLE inline V share_of(V grad, V extreme, V ties) {
  return grad / (extreme != extreme ? V{} : extreme == 0 ? ties + 1 : ties);
}

}  // namespace
}  // namespace opwheel::kernels
