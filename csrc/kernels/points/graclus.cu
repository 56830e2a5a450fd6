// Gives the matching of the CPU's loop, in rounds. Each waiting node claims itself and all the free
// neighbours that it might take, and an earlier turn beats a later one. Nothing earlier can change
// the choice of a node that holds both itself and its favourite, so those two pair up. The earliest
// always does. Nodes join in their order, a few at a time, so that most claims hold.
#include <algorithm>

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/warp.cuh"
#include "kernels/points/graclus.h"
#include "kernels/points/shuffle.cuh"

namespace opwheel::kernels::cuda {
namespace {

using Claim = unsigned long long;

struct Choice {
  int64_t weight;
  int64_t edge;  // -1 for none
};

struct Better {
  __device__ Choice operator()(Choice a, Choice b) const {
    return a.weight > b.weight || (a.weight == b.weight && a.edge > b.edge) ? a : b;
  }
};

struct Matching {
  const int64_t *rowptr, *col;
  Weights weight;
  const int64_t* order;
  int64_t nodes, joining;  // how many join in a round
  int lanes;               // that share a row of usual length
  Claim* claims;           // the strongest on each node
  bool* is_taken;
  int64_t* waiting;   // [2, nodes]: the turns that are left over, for even and odd rounds
  int64_t* counts;    // [2]: of those
  int64_t* partners;  // for each member of the round, or -1 if it is taken already
  int64_t* cluster;
};

// Its members are those left over, in any order, and then those that join.
class Round {
 public:
  __device__ Round(const Matching& matching, int64_t number)
      : m_(matching),
        number_(number),
        left_over_(m_.counts[number % 2]),
        first_new_(std::min(number * m_.joining, m_.nodes)),
        members_(left_over_ + std::min(m_.joining, m_.nodes - first_new_)) {}

  __device__ bool is_empty() const { return members_ == 0; }

  __device__ void claim() const {
    if (blockIdx.x == 0 && threadIdx.x == 0) m_.counts[(number_ + 1) % 2] = 0;
    const int teams = kWarp / m_.lanes, seat = lane() % m_.lanes;
    for (const int64_t warp : each_warp(divide_up(members_, teams))) {
      const int64_t member = warp * teams + lane() / m_.lanes;
      Row row{-1, 0, 0, 0};
      if (member < members_) row = row_of(turn_of(member));

      // A hub would keep a few lanes long, so the whole warp takes it.
      const bool is_hub = row.last - row.first > 8 * m_.lanes && teams > 1;
      Choice choice = is_hub ? Choice{0, -1} : claim_neighbors(row, seat, m_.lanes);
      choice = warp_reduce(choice, Better{}, m_.lanes);
      for (unsigned hubs = ballot(is_hub && seat == 0); hubs; hubs &= hubs - 1) {
        const int leader = __ffs(hubs) - 1;
        const Choice of_hub =
            warp_reduce(claim_neighbors(from_lane(row, leader), lane(), kWarp), Better{});
        if (lane() == leader) choice = of_hub;
      }
      if (member >= members_ || seat != 0) continue;
      if (row.node >= 0) atomicMax(m_.claims + row.node, row.claim);
      m_.partners[member] = choice.edge >= 0 ? m_.col[choice.edge] : row.node;
    }
  }

  __device__ void pair_up() const {
    const int64_t next = (number_ + 1) % 2;
    for (const int64_t member : each_thread(members_)) {
      const int64_t partner = m_.partners[member];
      if (partner < 0) continue;
      const int64_t turn = turn_of(member), node = m_.order[turn];
      if (m_.claims[node] == claim_of(turn) && m_.claims[partner] == claim_of(turn)) {
        m_.is_taken[node] = m_.is_taken[partner] = true;
        m_.cluster[node] = m_.cluster[partner] = std::min(node, partner);
      } else {
        m_.waiting[next * m_.nodes + atomic_add(m_.counts + next, 1)] = turn;
      }
    }
  }

 private:
  struct Row {
    int64_t node, first, last;
    Claim claim;
  };

  __device__ int64_t turn_of(int64_t member) const {
    return member < left_over_ ? m_.waiting[number_ % 2 * m_.nodes + member]
                               : first_new_ + member - left_over_;
  }

  // It beats all claims of earlier rounds, so they need no clearing.
  __device__ Claim claim_of(int64_t turn) const {
    return static_cast<Claim>(number_ + 1) * m_.nodes - turn;
  }

  __device__ Row row_of(int64_t turn) const {
    const int64_t node = m_.order[turn];
    if (m_.is_taken[node]) return {-1, 0, 0, 0};
    return {node, m_.rowptr[node], m_.rowptr[node + 1], claim_of(turn)};
  }

  __device__ Choice claim_neighbors(const Row& row, int seat, int lanes) const {
    Choice best{0, -1};
    for (int64_t edge = row.first + seat; edge < row.last; edge += lanes) {
      // Without weights, the first edge is the heaviest.
      const int64_t weight = m_.weight.values ? m_.weight.rank(edge) : row.last - edge;
      const int64_t other = m_.col[edge];
      if (other == row.node || weight < 0 || m_.is_taken[other]) continue;
      atomicMax(m_.claims + other, row.claim);
      best = Better{}(best, {weight, edge});
    }
    return best;
  }

  const Matching& m_;
  int64_t number_, left_over_, first_new_, members_;
};

__global__ void claim(Matching matching, int64_t number) { Round(matching, number).claim(); }

__global__ void pair_up(Matching matching, int64_t number) { Round(matching, number).pair_up(); }

constexpr int kLastBlock = 512;

// One block needs no launch between rounds, so it can go on for as many as it takes.
__global__ void __launch_bounds__(kLastBlock, 1) finish(Matching matching, int64_t number) {
  for (;; ++number) {
    const Round round(matching, number);
    if (round.is_empty()) return;
    round.claim();
    __syncthreads();
    round.pair_up();
    __syncthreads();
  }
}

}  // namespace

void graclus(const Graph& graph, uint64_t seed, int64_t* cluster) {
  constexpr int64_t kLargestForOneBlock = 1 << 14, kRoundsPerLook = 16;
  const int64_t nodes = graph.nodes;
  if (nodes == 0) return;
  const Scratch<int64_t> order = shuffled_order(nodes, Random(seed, 0));
  const Scratch<int64_t> waiting(2, nodes), counts(2), partners(nodes);
  const Scratch<Claim> claims(nodes);
  const Scratch<bool> is_taken(nodes);
  fill_zero(counts.get(), 2 * sizeof(int64_t));
  fill_zero(claims.get(), nodes * sizeof(Claim));
  fill_zero(is_taken.get(), nodes * sizeof(bool));

  // Those that join make about one claim for each node of the graph.
  const int64_t degree = graph.edges / nodes, joining = divide_up(nodes, degree + 1);
  int lanes = 1;
  while (lanes < kWarp && 2 * lanes <= degree) lanes *= 2;
  const Matching matching{graph.rowptr, graph.col,      graph.weight, order.get(),    nodes,
                          joining,      lanes,          claims.get(), is_taken.get(), waiting.get(),
                          counts.get(), partners.get(), cluster};

  int64_t number = 0;
  const auto run = [&](int64_t rounds, int64_t members) {
    for (const int64_t last = number + rounds; number < last; ++number) {
      launch_threads(claim, members * lanes, matching, number);
      launch_threads(pair_up, members, matching, number);
    }
  };
  if (nodes + graph.edges > kLargestForOneBlock) {
    run(divide_up(nodes, joining) + kRoundsPerLook, std::min(2 * joining, nodes));
    // Only a dense spot leaves many waiting. If the host may not look, the last block gets them.
    while (!call().defers_checks) {
      const int64_t left_over = read(counts.get() + number % 2);
      if (left_over <= kLastBlock / kWarp) break;
      run(kRoundsPerLook, left_over);
    }
  }
  launch_blocks(finish, 1, kLastBlock, matching, number);
}
OPWHEEL_CUDA_TWIN(graclus);

}  // namespace opwheel::kernels::cuda
