#include "kernels/common/dot.h"
#include "kernels/edges/terms.h"

namespace opwheel::kernels {
namespace {

// The rows of an edge are fetched this many edges ahead.
constexpr int64_t kAhead = 16;
// So many vectors of a node's row stay in registers while its edges are walked.
constexpr int kTile = 4;

template <int N>
struct ReadLanes {
  template <class T>
  Vec<T, N> operator()(const T* from) const {
    return load<N>(from);
  }
};

// No vector spans two heads. The last one of a head steps back to overlap the one before, and the
// last one of a row fills its tile, so there is no remainder loop and N <= channels must hold.
struct Tile {
  int64_t head[kTile], column[kTile];
};

template <int N, class Body>
[[gnu::always_inline]] inline void for_each_tile(const Edges& edges, const Body& body) {
  for (int64_t head = 0, channel = 0; head < edges.heads;) {
    Tile tile;
    OPWHEEL_UNROLL
    for (int u = 0; u < kTile; ++u) {
      const bool is_past = head == edges.heads;
      tile.head[u] = head - is_past;
      tile.column[u] = head * edges.channels + (is_past ? -N : min(channel, edges.channels - N));
      if (!is_past && (channel += N) >= edges.channels) channel = 0, ++head;
    }
    body(tile);
  }
}

// Calls `body(u, term, weight)` for each vector of the tile, edge by edge.
template <int N, class Terms, class Body>
[[gnu::always_inline]] inline void walk(const Terms& terms, int64_t node, const Tile& tile,
                                        int64_t first, int64_t last, const Body& body) {
  for (int64_t edge = first; edge < last; ++edge) {
    const EdgeRows rows = terms.rows_of(edge, node);
    const int64_t later = terms.rows_of(min(edge + kAhead, terms.edges.count - 1), node).other;
    __builtin_prefetch(terms.other + later + tile.column[kTile - 1] + N - 1);
    OPWHEEL_UNROLL
    for (int u = 0; u < kTile; ++u) {
      __builtin_prefetch(terms.other + later + tile.column[u]);
      if (Terms::kTerm == Term::Tie) __builtin_prefetch(terms.shares + later + tile.column[u]);
      const auto weight = terms.weight_of(edge, tile.head[u]);
      body(u, terms.term(ReadLanes<N>{}, rows, tile.column[u], weight), weight);
    }
  }
}

template <int N, class Terms, class T>
[[gnu::noinline]] void sum_nodes(const Terms terms, const int64_t* ptr, T* out, int64_t first_node,
                                 int64_t last_node) {
  for (int64_t node = first_node; node < last_node; ++node) {
    for_each_tile<N>(terms.edges, [&](const Tile& tile) __attribute__((always_inline)) {
      // See Note [Sums of groups].
      Vec<double, N> total[kTile] = {};
      for (int64_t edge = ptr[node]; edge < ptr[node + 1]; edge += kTermsPerBlock) {
        Vec<T, N> sum[kTile] = {};
        walk<N>(terms, node, tile, edge, min(edge + kTermsPerBlock, ptr[node + 1]),
                [&](int u, Vec<T, N> term, T weight) { sum[u] += term * weight; });
        OPWHEEL_UNROLL
        for (int u = 0; u < kTile; ++u) total[u] += convert<double, N>(sum[u]);
      }
      OPWHEEL_UNROLL
      for (int u = 0; u < kTile; ++u) {
        store<N>(out + node * terms.width + tile.column[u], convert<T, N>(total[u]));
      }
    });
  }
}

// A minimum is the negative of a maximum.
template <int N, class T>
[[gnu::noinline]] void find_extremes(const EdgeTerms<Term::Other, T> terms, const int64_t* ptr,
                                     const Extremes extremes, int64_t first_node,
                                     int64_t last_node) {
  using V = Vec<T, N>;
  using Counts = Vec<std::conditional_t<N == 1 || sizeof(T) == 8, int64_t, int32_t>, N>;
  const T sign = extremes.largest ? 1 : -1;
  for (int64_t node = first_node; node < last_node; ++node) {
    for_each_tile<N>(terms.edges, [&](const Tile& tile) __attribute__((always_inline)) {
      V best[kTile];
      Counts ties[kTile] = {};
      OPWHEEL_UNROLL
      for (V& each : best) each = splat<N>(static_cast<T>(-__builtin_inf()));
      walk<N>(terms, node, tile, ptr[node], ptr[node + 1], [&](int u, V term, T weight) {
        const V value = term * (weight * sign);
        ties[u] = value > best[u] ? Counts{} + 1 : value == best[u] ? ties[u] + 1 : ties[u];
        best[u] = value == value ? max(value, best[u]) : value;
      });
      OPWHEEL_UNROLL
      for (int u = 0; u < kTile; ++u) {
        const int64_t at = node * terms.width + tile.column[u];
        const V extreme = ptr[node] < ptr[node + 1] ? best[u] * sign : V{};
        store<N>(static_cast<T*>(extremes.out) + at, extreme);
        if (!extremes.out_grad) continue;
        const V grad = load<N>(static_cast<const T*>(extremes.out_grad) + at);
        store<N>(static_cast<T*>(extremes.shares) + at,
                 share_of(grad, extreme, convert<T, N>(ties[u])));
      }
    });
  }
}

template <int N, class Terms, class T>
[[gnu::noinline]] void sum_edges(const Terms terms, T* out, int64_t first_edge, int64_t last_edge) {
  constexpr int64_t kLine = kCacheLineBytes / sizeof(T);
  const Edges& edges = terms.edges;
  const int64_t fetched = min(terms.width, 8 * kLine);
  for (int64_t edge = first_edge; edge < last_edge; ++edge) {
    const int64_t ahead = min(edge + kAhead / 2, edges.count - 1);
    const EdgeRows rows = terms.rows_of(edge, edges.own[edge]);
    const EdgeRows later = terms.rows_of(ahead, edges.own[ahead]);
    for (int64_t k = 0; k < fetched; k += kLine) {
      __builtin_prefetch(terms.own + later.own + k);
      __builtin_prefetch(terms.other + later.other + k);
    }
    for (int64_t head = 0; head < edges.heads; ++head) {
      const T weight = terms.weight_of(edge, head);
      out[edge * edges.heads + head] = sum_along<T, N>(edges.channels, [&](auto lanes, int64_t k) {
        const ReadLanes<lanes()> read;
        const int64_t column = head * edges.channels + k;
        return terms.factor(read, rows, column) * terms.term(read, rows, column, weight);
      });
    }
  }
}

}  // namespace

template <>
void sum_node_range<kIsa>(const Edges& edges, const int64_t* ptr, const EdgeOperands& operands,
                          void* out, int64_t first_node, int64_t last_node) {
  visit_terms(edges, operands, [&](const auto& terms) {
    using T = typename std::decay_t<decltype(terms)>::Element;
    visit_lanes<kLanes<T>>(edges.channels, [&](auto lanes) {
      sum_nodes<lanes()>(terms, ptr, static_cast<T*>(out), first_node, last_node);
    });
  });
}

template <>
void extremes_of_node_range<kIsa>(const Edges& edges, const int64_t* ptr,
                                  const EdgeOperands& operands, const Extremes& extremes,
                                  int64_t first_node, int64_t last_node) {
  visit_wide_floating(operands.dtype, [&](auto element) {
    using T = decltype(element);
    // Vectors count ties in 32 bits.
    visit_lanes<kLanes<T>>(edges.count > INT32_MAX ? 1 : edges.channels, [&](auto lanes) {
      find_extremes<lanes(), T>({edges, operands}, ptr, extremes, first_node, last_node);
    });
  });
}

template <>
void sum_edge_range<kIsa>(const Edges& edges, const EdgeOperands& operands, void* out,
                          int64_t first_edge, int64_t last_edge) {
  visit_terms(edges, operands, [&](const auto& terms) {
    using Terms = std::decay_t<decltype(terms)>;
    using T = typename Terms::Element;
    if constexpr (Terms::kTerm != Term::Slope) {
      visit_lanes<kLanes<T>>(edges.channels, [&](auto lanes) {
        sum_edges<lanes()>(terms, static_cast<T*>(out), first_edge, last_edge);
      });
    }
  });
}

}  // namespace opwheel::kernels
