// Each sum is taken in a fixed order and in float64, so there are no atomics.
#include <limits>

#include "kernels/common/careful_sum.h"
#include "kernels/common/fold_groups.cuh"
#include "kernels/common/packed_rows.cuh"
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

// Gives one element of a pack. The compiler loads the pack once for all of them.
template <int N>
struct ReadOfPack {
  template <class T>
  OPWHEEL_PORTABLE T operator()(const T* from) const {
    const Pack<T, N> pack = *reinterpret_cast<const Pack<T, N>*>(from);
    return pack.at[n];
  }

  int n;
};

// Calls `body(terms, pack)`, with the length of a pack as a constant. No pack spans two heads.
template <class Body>
void visit_packed_terms(const Edges& edges, const EdgeOperands& operands, const Body& body) {
  visit_terms(edges, operands, [&](auto terms) {
    using T = typename decltype(terms)::Element;
    visit_pack<T>(edges.channels, [&](auto pack) {
      using Rows = PackedRows<T, decltype(pack)::value>;
      const Rows own(terms.own, edges.own_nodes, terms.width), att(terms.att, 1, terms.width);
      const Rows other(terms.other, edges.other_nodes, terms.width);
      const Rows shares(terms.shares, edges.other_nodes, terms.width);
      terms.own = own.elements();
      terms.att = att.elements();
      terms.other = other.elements();
      terms.shares = shares.elements();
      body(terms, pack);
    });
  });
}

template <class T, int N>
struct Sums {
  CarefulSum<T> at[N];
};

template <class T, int N>
struct Fold<Reduce::Sum, Sums<T, N>> {
  __device__ static Sums<T, N> start() { return {}; }
  __device__ Sums<T, N> operator()(Sums<T, N> a, Sums<T, N> b) const {
    OPWHEEL_CUDA_UNROLL
    for (int n = 0; n < N; ++n) a.at[n] = a.at[n] + b.at[n];
    return a;
  }
};

template <class Terms, int N>
struct WeightedTerms {
  using T = typename Terms::Element;
  using Value = Sums<T, N>;

  __device__ Value term(int64_t j, int64_t pack) const {
    const int64_t edge = order ? order[j] : j;
    const T weight = terms.weight_of(edge, pack * N / terms.edges.channels);
    const EdgeRows rows = terms.rows_of(edge, terms.edges.own[edge]);
    Value sums;
    OPWHEEL_CUDA_UNROLL
    for (int n = 0; n < N; ++n) {
      sums.at[n] = CarefulSum<T>::of(terms.term(ReadOfPack<N>{n}, rows, pack * N, weight), weight);
    }
    return sums;
  }
  __device__ void store(int64_t node, int64_t pack, Value sums) const {
    Pack<T, N> results;
    OPWHEEL_CUDA_UNROLL
    for (int n = 0; n < N; ++n) results.at[n] = sums.at[n].result(1, Reduce::Sum);
    store_pack(out + node * terms.width + pack * N, results);
  }

  Terms terms;
  const int64_t* order;
  T* out;
};

void sum_groups(const Edges& edges, const EdgeOperands& operands, const int64_t* order,
                GroupsToFold groups, void* out) {
  visit_packed_terms(edges, operands, [&](const auto& terms, auto pack) {
    using Terms = WeightedTerms<std::decay_t<decltype(terms)>, decltype(pack)::value>;
    groups.columns /= pack();
    fold_groups<Reduce::Sum>(Terms{terms, order, static_cast<typename Terms::T*>(out)}, groups);
  });
}

__global__ void point_to_all(int64_t count, int64_t* ptr) {
  for (const int64_t i : each_thread(2)) ptr[i] = i * count;
}

// An item is a head of an edge.
template <class Terms, int N>
struct ChannelSums {
  using T = typename Terms::Element;
  using Sum = CarefulSum<T>;

  __device__ Sum share(int64_t item, int first, int step) const {
    const Edges& edges = terms.edges;
    const int64_t edge = item / edges.heads, head = item - edge * edges.heads;
    const EdgeRows rows = terms.rows_of(edge, edges.own[edge]);
    const T weight = terms.weight_of(edge, head);
    Sum sum{};
    const auto sum_of_pack = [&](int64_t pack) {
      const int64_t column = head * edges.channels + pack * N;
      Sum own{};
      OPWHEEL_CUDA_UNROLL
      for (int n = 0; n < N; ++n) {
        own = own + Sum::of(terms.term(ReadOfPack<N>{n}, rows, column, weight),
                            terms.factor(ReadOfPack<N>{n}, rows, column));
      }
      return own;
    };
    for (const int64_t pack : Strided{first, step, edges.channels / N})
      sum = sum + sum_of_pack(pack);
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
  visit_packed_terms(edges, operands, [&](const auto& terms, auto pack) {
    using Terms = ChannelSums<std::decay_t<decltype(terms)>, decltype(pack)::value>;
    sum_per_item(Terms{terms, static_cast<typename Terms::T*>(out)}, edges.count * edges.heads,
                 edges.channels / pack(), 8 / pack());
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
