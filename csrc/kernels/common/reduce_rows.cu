// A team of lanes reduces each group. A hub of a graph, or one group that holds everything, would
// leave the device waiting for that team. So a first pass reduces whole chunks of the long
// groups. A group has no more of those than there are multiples of kChunk among its members, so
// each such multiple stands for one chunk, and the chunks need no list. A second pass does the
// same with bunches of chunks, and leaves each in the place of its first chunk.
#include "kernels/common/careful_sum.h"
#include "kernels/common/indices.cuh"
#include "kernels/common/reduce_rows.cuh"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/memory.cuh"
#include "kernels/cuda/teams.cuh"

namespace opwheel::kernels::cuda {
namespace {

constexpr int64_t kChunk = 128, kChunksPerBunch = 32, kBunch = kChunk * kChunksPerBunch;

// How many chunks or bunches there may be.
OPWHEEL_PORTABLE int64_t slots_of(const RowGroups& layout, int64_t span) {
  return std::min(layout.members, layout.longest) < span ? 0 : divide_up(layout.members, span);
}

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

// See Note [Sums of groups].
template <class T, Reduce R>
using Kept = std::conditional_t<R == Reduce::Sum, CarefulSum<Wide<T>>, Running<T, R>>;

template <class T, Reduce R>
using PartialOf = Partial<Kept<T, R>, has_winner(R)>;

template <class T, Reduce R>
__device__ Kept<T, R> term_of(Wide<T> value, Wide<T> weight = 1) {
  if constexpr (R == Reduce::Sum) {
    return Kept<T, R>::of(value, weight);
  } else {
    return value * weight;
  }
}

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
      each.value = term_of<T, R>(kIdentity);
      if constexpr (has_winner(R)) each.member = kNobody;
    }
  }

  // Members must come in rising order, and after any chunks. `src` points at this lane's columns of
  // the first row.
  __device__ void add_members(const T* __restrict__ src, const int64_t* __restrict__ rows,
                              const RowGroups& layout, Strided members) {
    const W* const __restrict__ weights = static_cast<const W*>(layout.weights);
    struct Member {
      Pack<T, N> row;
      W weight;
    };
    const auto load = [&](int64_t j) {
      return Member{load_pack<N>(src + (rows ? rows[j] : j) * layout.width),
                    weights ? weights[j] : 1};
    };
    in_batches(members, load, [&](int64_t j, const Member& member) {
      OPWHEEL_CUDA_UNROLL
      for (int n = 0; n < N; ++n) {
        const auto value = term_of<T, R>(widen(member.row.at[n]), member.weight);
        if constexpr (has_winner(R)) {
          if (beats<R>(value, columns[n].value)) columns[n].member = j;
        }
        columns[n].value = combine<R>(columns[n].value, value);
      }
    });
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
        rows(layout.rows && layout.per_batch ? layout.rows + batch * layout.members : layout.rows) {
  }

  const T* src;
  const int64_t *ptr, *rows;
};

// `partials` is [batches, chunks, width], and `span` is kChunk or kBunch.
template <class T, Reduce R, int N>
__global__ void reduce_spans(Reduction reduction, RowGroups layout, Teams teams, int64_t span,
                             PartialOf<T, R>* partials) {
  const int64_t slots = slots_of(layout, span);
  for (const int64_t warp : each_warp(teams.warps())) {
    const Seat seat = teams.seat(warp);
    const int64_t batch = seat.group < slots ? 0 : seat.group / slots;
    const int64_t slot = seat.group - batch * slots, column = seat.active ? seat.column * N : 0;
    const Operands<T> operands(reduction, layout, batch, column);
    const int64_t group =
        group_found_together(operands.ptr, layout.groups, slot * span, teams.size());
    const int64_t start = group < 0 ? 0 : operands.ptr[group];
    const int64_t first = start + (slot * span - start) / span * span;
    const bool is_within_group =
        seat.active && group >= 0 && first + span <= operands.ptr[group + 1];
    if (!ballot(is_within_group)) continue;

    PartialOf<T, R>* const own =
        partials + (batch * slots_of(layout, kChunk) + divide_up(first, kChunk)) * layout.width +
        column;
    Share<T, R, N> share;
    if (is_within_group && span == kChunk) {
      share.add_members(operands.src, operands.rows, layout,
                        {first + seat.slice, teams.slices, first + kChunk});
    } else if (is_within_group) {
      share.add_chunks(own, layout.width, {seat.slice, teams.slices, kChunksPerBunch});
    }
    share.join(teams);
    if (!is_within_group || seat.slice != 0) continue;
    OPWHEEL_CUDA_UNROLL
    for (int n = 0; n < N; ++n) own[n] = share.columns[n];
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
  } else if (initial) {
    whole.value = combine<R>(term_of<T, R>(widen(initial[at])), whole.value);
  }
  if constexpr (R == Reduce::Sum) {
    return narrow<T>(whole.value.result(last - first, reduction.reduce));
  } else {
    return narrow<T>(static_cast<W>(whole.value));
  }
}

template <class T, Reduce R, int N>
__global__ void reduce_groups(Reduction reduction, RowGroups layout, Teams teams,
                              const PartialOf<T, R>* partials) {
  for (const int64_t warp : each_warp(teams.warps())) {
    const Seat seat = teams.seat(warp);
    const int64_t batch = seat.group < layout.groups ? 0 : seat.group / layout.groups;
    const int64_t column = seat.active ? seat.column * N : 0;
    const Operands<T> operands(reduction, layout, batch, column);
    const int64_t* const ends = operands.ptr + (seat.group - batch * layout.groups);
    const int64_t first = ends[0], last = seat.active ? ends[1] : first;

    Share<T, R, N> share;
    const int64_t chunks = (last - first) / kChunk;
    if (chunks > 0) {
      const int64_t bunched = chunks / kChunksPerBunch * kChunksPerBunch;
      const PartialOf<T, R>* const own =
          partials + (batch * slots_of(layout, kChunk) + divide_up(first, kChunk)) * layout.width +
          column;
      share.add_chunks(own, layout.width,
                       {seat.slice * kChunksPerBunch, teams.slices * kChunksPerBunch, bunched});
      share.add_chunks(own, layout.width, {bunched + seat.slice, teams.slices, chunks});
    }
    share.add_members(operands.src, operands.rows, layout,
                      {first + chunks * kChunk + seat.slice, teams.slices, last});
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

template <class T, Reduce R, int N>
void reduce_in_packs(const Reduction& reduction, const RowGroups& layout) {
  // Without slices, the order of a sum depends on its group alone, and not on shapes or addresses.
  const bool may_slice = !call().deterministic || has_winner(R) || std::is_integral_v<T>;
  const auto teams_for = [&](int64_t groups, int64_t members_per_group) {
    return Teams(layout.batches * groups, layout.width / N, may_slice ? members_per_group : 1);
  };
  const Scratch<PartialOf<T, R>> partials(layout.batches, slots_of(layout, kChunk), layout.width);
  for (const int64_t span : {kChunk, kBunch}) {
    const Teams teams =
        teams_for(slots_of(layout, span), span == kChunk ? kChunk : kChunksPerBunch);
    launch_warps(reduce_spans<T, R, N>, teams.warps(), reduction, layout, teams, span,
                 partials.get());
  }
  const Teams of_groups = teams_for(layout.groups, layout.members / layout.groups);
  launch_warps(reduce_groups<T, R, N>, of_groups.warps(), reduction, layout, of_groups,
               partials.get());
}

template <class T, Reduce R>
void reduce_typed(const Reduction& reduction, const RowGroups& layout) {
  // Only the dtypes that models train in are worth the code.
  constexpr int kPack = sizeof(T) < 8 && R != Reduce::Product ? 4 : 1;
  if (layout.width % kPack == 0 && are_aligned(kPack * sizeof(T), reduction.src, reduction.out)) {
    return reduce_in_packs<T, R, kPack>(reduction, layout);
  }
  reduce_in_packs<T, R, 1>(reduction, layout);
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
