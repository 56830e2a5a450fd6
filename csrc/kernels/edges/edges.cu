// Each sum is taken in a fixed order and in float64, so there are no atomics.
#include <limits>

#include "kernels/common/careful_sum.h"
#include "kernels/common/fold_groups.cuh"
#include "kernels/common/sum_per_item.cuh"
#include "kernels/edges/terms.h"

namespace opwheel::kernels::cuda {
namespace {

// The edges of node i are order[j], for j in [ptr[i], ptr[i + 1]).
class EdgesByNode {
 public:
  explicit EdgesByNode(const Edges& edges)
      : edges_(edges), ptr_(edges.own_nodes + 1), order_(edges.is_sorted ? 0 : edges.count) {
    if (edges.is_sorted) {
      cuda::pointers_from_sorted(edges.own, edges.count, edges.own_nodes, ptr_.get());
    } else {
      cuda::sort_by_group(edges.own, edges.count, edges.own_nodes, ptr_.get(), order_.get());
    }
  }

  // Null if they were in order.
  const int64_t* order() const { return edges_.is_sorted ? nullptr : order_.get(); }
  GroupsToFold groups() const {
    return {ptr_.get(), edges_.own_nodes, edges_.count, edges_.heads * edges_.channels};
  }

 private:
  Edges edges_;
  Scratch<int64_t> ptr_, order_;
};

template <class T>
struct Fold<Reduce::Sum, CarefulSum<T>> {
  __device__ static CarefulSum<T> start() { return {}; }
  __device__ CarefulSum<T> operator()(CarefulSum<T> a, CarefulSum<T> b) const { return a + b; }
};

template <class Terms>
struct WeightedTerms {
  using T = typename Terms::Element;
  using Value = CarefulSum<T>;

  __device__ Value term(int64_t j, int64_t column) const {
    const int64_t edge = order ? order[j] : j;
    const T weight = terms.weight_of(edge, column / terms.edges.channels);
    const EdgeRows rows = terms.rows_of(edge, terms.edges.own[edge]);
    return Value::of(terms.term(ReadOne{}, rows, column, weight), weight);
  }
  __device__ void store(int64_t node, int64_t column, Value sum) const {
    out[node * terms.width + column] = sum.result(1, Reduce::Sum);
  }

  Terms terms;
  const int64_t* order;
  T* out;
};

void sum_groups(const Edges& edges, const EdgeOperands& operands, const int64_t* order,
                const GroupsToFold& groups, void* out) {
  visit_terms(edges, operands, [&](const auto& terms) {
    using Terms = std::decay_t<decltype(terms)>;
    fold_groups<Reduce::Sum>(
        WeightedTerms<Terms>{terms, order, static_cast<typename Terms::Element*>(out)}, groups);
  });
}

__global__ void point_to_all(int64_t count, int64_t* ptr) {
  for (const int64_t i : each_thread(2)) ptr[i] = i * count;
}

// An item is a head of an edge.
template <class Terms>
struct ChannelSums {
  using T = typename Terms::Element;
  using Sum = CarefulSum<T>;

  __device__ Sum share(int64_t item, int first, int step) const {
    const Edges& edges = terms.edges;
    const int64_t edge = item / edges.heads, head = item - edge * edges.heads;
    const EdgeRows rows = terms.rows_of(edge, edges.own[edge]);
    const T weight = terms.weight_of(edge, head);
    Sum sum{};
    OPWHEEL_CUDA_UNROLL_4
    for (int64_t k = first; k < edges.channels; k += step) {
      const int64_t column = head * edges.channels + k;
      sum = sum + Sum::of(terms.term(ReadOne{}, rows, column, weight),
                          terms.factor(ReadOne{}, rows, column));
    }
    return sum;
  }
  __device__ void store(int64_t item, Sum sum) const { out[item] = sum.result(1, Reduce::Sum); }

  Terms terms;
  T* out;
};

template <class T>
struct Tied {
  T best;
  int64_t ties;
};

template <class T>
struct Fold<Reduce::Max, Tied<T>> {
  __device__ static Tied<T> start() { return {-std::numeric_limits<T>::infinity(), 0}; }
  __device__ Tied<T> operator()(Tied<T> a, Tied<T> b) const {
    if (a.best == b.best) return {a.best, a.ties + b.ties};
    return a.best > b.best || a.best != a.best ? a : b;
  }
};

// A minimum is the negative of a maximum.
template <class T>
struct Messages {
  using Value = Tied<T>;

  __device__ T sign() const { return extremes.largest ? 1 : -1; }
  __device__ Value term(int64_t j, int64_t column) const {
    const int64_t edge = order ? order[j] : j;
    const T weight = terms.weight_of(edge, column / terms.edges.channels);
    return {terms.term(ReadOne{}, terms.rows_of(edge, 0), column, weight) * (weight * sign()), 1};
  }
  __device__ void store(int64_t node, int64_t column, Value found) const {
    const int64_t at = node * terms.width + column;
    const T extreme = found.ties > 0 ? found.best * sign() : 0;
    static_cast<T*>(extremes.out)[at] = extreme;
    if (!extremes.out_grad) return;
    static_cast<T*>(extremes.shares)[at] =
        share_of(static_cast<const T*>(extremes.out_grad)[at], extreme, static_cast<T>(found.ties));
  }

  EdgeTerms<Term::Other, T> terms;
  const int64_t* order;
  Extremes extremes;
};

}  // namespace

void sum_into_nodes(const Edges& edges, const EdgeOperands& operands, void* out) {
  const EdgesByNode sorted(edges);
  sum_groups(edges, operands, sorted.order(), sorted.groups(), out);
}
OPWHEEL_CUDA_TWIN(sum_into_nodes);

void sum_over_edges(const Edges& edges, const EdgeOperands& operands, void* out) {
  const Scratch<int64_t> ptr(2);
  launch_threads(point_to_all, 2, edges.count, ptr.get());
  sum_groups(edges, operands, nullptr, {ptr.get(), 1, edges.count, edges.heads * edges.channels},
             out);
}
OPWHEEL_CUDA_TWIN(sum_over_edges);

void sum_over_channels(const Edges& edges, const EdgeOperands& operands, void* out) {
  visit_terms(edges, operands, [&](const auto& terms) {
    using Terms = std::decay_t<decltype(terms)>;
    sum_per_item(ChannelSums<Terms>{terms, static_cast<typename Terms::Element*>(out)},
                 edges.count * edges.heads, edges.channels);
  });
}
OPWHEEL_CUDA_TWIN(sum_over_channels);

void extremes_of_nodes(const Edges& edges, const EdgeOperands& operands, const Extremes& extremes) {
  const EdgesByNode sorted(edges);
  visit_wide_floating(operands.dtype, [&](auto element) {
    using T = decltype(element);
    fold_groups<Reduce::Max>(Messages<T>{{edges, operands}, sorted.order(), extremes},
                             sorted.groups());
  });
}
OPWHEEL_CUDA_TWIN(extremes_of_nodes);

}  // namespace opwheel::kernels::cuda
