// A team of lanes reduces each group. A hub of a graph, or one group that holds everything, would
// leave the device waiting for that team. So the members are also cut into chunks of a fixed size,
// and a first pass reduces each chunk that lies within one group.
#include "kernels/common/combine.h"
#include "kernels/common/indices.cuh"
#include "kernels/common/reduce_rows.cuh"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/memory.cuh"
#include "kernels/cuda/teams.cuh"

namespace opwheel::kernels::cuda {
namespace {

constexpr int64_t kChunk = 256;

// A reduction of some members. Only a min or max has a `member`: the winner, or kNobody.
template <class W, bool HasWinner>
struct Partial {
  W value;
};
template <class W>
struct Partial<W, true> {
  W value;
  int64_t member;
};
constexpr int64_t kNobody = INT64_MAX;

template <class T, Reduce R>
using PartialOf = Partial<Wide<T>, has_winner(R)>;

// The earlier member wins a tie, in whatever order the two are met.
template <Reduce R>
struct Merge {
  template <class P>
  __device__ P operator()(P a, P b) const {
    if constexpr (has_winner(R)) {
      return beats<R>(b.value, a.value) || (b.value == a.value && b.member < a.member) ? b : a;
    } else {
      return {combine<R>(a.value, b.value)};
    }
  }
};

// One lane's share of a reduction: N columns of a slice of the members.
template <class T, Reduce R, int N>
struct Share {
  using W = Wide<T>;

  __device__ Share() {
    constexpr W kIdentity = identity<R, W>();
    OPWHEEL_CUDA_UNROLL
    for (auto& each : columns) {
      each.value = kIdentity;
      if constexpr (has_winner(R)) each.member = kNobody;
    }
  }

  // Members must come in rising order. `src` points at this lane's columns of the first row.
  __device__ void add_members(const T* __restrict__ src, const int64_t* __restrict__ rows,
                              const RowGroups& layout, Strided members) {
    const W* const __restrict__ weights = static_cast<const W*>(layout.weights);
    OPWHEEL_CUDA_UNROLL_4
    for (int64_t j = members.first; j < members.limit; j += members.step) {
      const Pack<T, N> row = load_pack<N>(src + (rows ? rows[j] : j) * layout.width);
      const W weight = weights ? weights[j] : 1;
      OPWHEEL_CUDA_UNROLL
      for (int n = 0; n < N; ++n) {
        const W value = widen(row.at[n]) * weight;
        if constexpr (has_winner(R)) {
          if (beats<R>(value, columns[n].value)) columns[n].member = j;
        }
        columns[n].value = combine<R>(columns[n].value, value);
      }
    }
  }

  __device__ void add_chunks(const PartialOf<T, R>* partials, int64_t width, Strided chunks) {
    for (const int64_t chunk : chunks) {
      OPWHEEL_CUDA_UNROLL
      for (int n = 0; n < N; ++n) columns[n] = Merge<R>{}(columns[n], partials[chunk * width + n]);
    }
  }

  __device__ void join(const Teams& teams) {
    OPWHEEL_CUDA_UNROLL
    for (auto& each : columns) each = teams.across_slices(each, Merge<R>{});
  }

  PartialOf<T, R> columns[N];
};

// The part of the operands that one lane works on.
template <class T>
struct Operands {
  __device__ Operands(const Reduction& reduction, const RowGroups& layout, int64_t batch,
                      int64_t column)
      : src(static_cast<const T*>(reduction.src) + batch * layout.src_rows * layout.width + column),
        ptr(layout.ptr + (layout.per_batch ? batch * (layout.groups + 1) : 0)),
        rows(layout.rows && layout.per_batch ? layout.rows + batch * layout.members : layout.rows) {}

  const T* src;
  const int64_t *ptr, *rows;
};

// `partials` is [batches, chunks, width].
template <class T, Reduce R, int N>
__global__ void reduce_chunks(Reduction reduction, RowGroups layout, Teams teams,
                              PartialOf<T, R>* partials) {
  const int64_t chunks = layout.members / kChunk;
  for (const int64_t warp : each_warp(teams.warps())) {
    const Seat seat = teams.seat(warp);
    Share<T, R, N> share;
    bool is_within_group = false;
    if (seat.active) {
      const Operands<T> operands(reduction, layout, seat.group / chunks, seat.column * N);
      const int64_t first = seat.group % chunks * kChunk, last = first + kChunk;
      const int64_t group = group_of(operands.ptr, layout.groups, first);
      is_within_group = group >= 0 && operands.ptr[group + 1] >= last;
      if (is_within_group) {
        share.add_members(operands.src, operands.rows, layout,
                          {first + seat.slice, teams.slices, last});
      }
    }
    share.join(teams);
    if (!is_within_group || seat.slice != 0) continue;
    OPWHEEL_CUDA_UNROLL
    for (int n = 0; n < N; ++n) {
      partials[seat.group * layout.width + seat.column * N + n] = share.columns[n];
    }
  }
}

// The element of out at `at`, from the reduction of members [first, last). Writes arg too.
template <class T, Reduce R>
__device__ T finish(const Reduction& reduction, const RowGroups& layout, const int64_t* rows,
                    int64_t first, int64_t last, int64_t at, PartialOf<T, R> whole) {
  using W = Wide<T>;
  const T* const initial = static_cast<const T*>(reduction.initial);
  if constexpr (has_winner(R)) {
    constexpr W kLimit = R == Reduce::Min ? kLargestFinite<T> : -kLargestFinite<T>;
    if (initial) {
      if (!beats<R>(whole.value, widen(initial[at]))) whole = {widen(initial[at]), kNobody};
    } else if (whole.member == kNobody && first < last && std::is_integral_v<T>) {
      // No integer stands outside the values as infinity does, so the first member leads.
      whole.member = first;
    } else if (whole.member == kNobody) {
      whole.value = first < last && layout.finite_limit_without_winner ? kLimit : W{0};
    }
    if (reduction.arg) {
      reduction.arg[at] = whole.member == kNobody     ? layout.members
                          : layout.arg_is_row && rows ? rows[whole.member]
                                                      : whole.member;
    }
  } else {
    if (initial) whole.value = combine<R>(widen(initial[at]), whole.value);
    if (is_mean(reduction.reduce)) {
      whole.value = mean_of<W>(whole.value, last - first, reduction.reduce);
    }
  }
  return narrow<T>(whole.value);
}

template <class T, Reduce R, int N>
__global__ void reduce_groups(Reduction reduction, RowGroups layout, Teams teams,
                              const PartialOf<T, R>* partials) {
  for (const int64_t warp : each_warp(teams.warps())) {
    const Seat seat = teams.seat(warp);
    const int64_t batch = seat.active ? seat.group / layout.groups : 0;
    const int64_t column = seat.active ? seat.column * N : 0;
    const Operands<T> operands(reduction, layout, batch, column);
    const int64_t* const ends = operands.ptr + (seat.active ? seat.group % layout.groups : 0);
    const int64_t first = ends[0], last = seat.active ? ends[1] : first;

    Share<T, R, N> share;
    const int64_t first_chunk = divide_up(first, kChunk), last_chunk = last / kChunk;
    const bool has_chunks = first_chunk < last_chunk;
    // The members before the chunks, and then those after them. A loop keeps the code small.
    for (int part = 0; part <= has_chunks; ++part) {
      const int64_t from = part == 0 ? first : last_chunk * kChunk;
      const int64_t to = part == 0 && has_chunks ? first_chunk * kChunk : last;
      share.add_members(operands.src, operands.rows, layout, {from + seat.slice, teams.slices, to});
    }
    if (has_chunks) {
      share.add_chunks(partials + batch * (layout.members / kChunk) * layout.width + column,
                       layout.width, {first_chunk + seat.slice, teams.slices, last_chunk});
    }
    share.join(teams);
    if (!seat.active || seat.slice != 0) continue;

    const int64_t at = seat.group * layout.width + column;
    Pack<T, N> out;
    OPWHEEL_CUDA_UNROLL
    for (int n = 0; n < N; ++n) {
      out.at[n] =
          finish<T, R>(reduction, layout, operands.rows, first, last, at + n, share.columns[n]);
    }
    store_pack(static_cast<T*>(reduction.out) + at, out);
  }
}

// `ideal` is the width of a pack if all were aligned. It decides the teams, so that the order of a
// sum does not depend on an address.
template <class T, Reduce R, int N>
void reduce_in_packs(const Reduction& reduction, const RowGroups& layout, int ideal) {
  const auto teams_for = [&](int64_t groups, int64_t members_per_group) {
    Teams teams(layout.batches * groups, layout.width / ideal, members_per_group);
    teams.cover(layout.width / N);
    return teams;
  };
  const int64_t chunks = layout.members / kChunk;
  const Scratch<PartialOf<T, R>> partials(layout.batches, chunks, layout.width);
  const Teams of_chunks = teams_for(chunks, kChunk);
  launch_warps(reduce_chunks<T, R, N>, of_chunks.warps(), reduction, layout, of_chunks,
               partials.get());
  const Teams of_groups = teams_for(layout.groups, layout.members / layout.groups);
  launch_warps(reduce_groups<T, R, N>, of_groups.warps(), reduction, layout, of_groups,
               partials.get());
}

template <class T, Reduce R>
void reduce_typed(const Reduction& reduction, const RowGroups& layout) {
  // Only the dtypes that models train in are worth the code.
  constexpr int kPack = sizeof(T) < 8 && R != Reduce::Product ? 4 : 1;
  const int ideal = layout.width % kPack == 0 ? kPack : 1;
  if (ideal == kPack && are_aligned(kPack * sizeof(T), reduction.src, reduction.out)) {
    return reduce_in_packs<T, R, kPack>(reduction, layout, ideal);
  }
  reduce_in_packs<T, R, 1>(reduction, layout, ideal);
}

}  // namespace

void reduce_rows(const Reduction& reduction, const RowGroups& layout) {
  if (layout.batches == 0 || layout.groups == 0 || layout.width == 0) return;
  visit_floating_or_int64(reduction.dtype, [&](auto element) {
    using T = decltype(element);
    visit_reduce(reduction.reduce,
                 [&](auto tag) { reduce_typed<T, decltype(tag)::value>(reduction, layout); });
  });
}

}  // namespace opwheel::kernels::cuda
