// Reduces groups of terms that are worked out on the way, in a fixed order.
//
// A team of lanes folds each group. So that no team is left with a large one, earlier passes fold
// each run of kRun members that lies within one group, then each run of kRun such runs, and so on.
//
// `Terms` is a plain struct, and a column is one of its values:
//   using Value = Pack<T, N>;
//   Value term(int64_t member, int64_t column) const;
//   void store(int64_t group, int64_t column, Value folded) const;
#pragma once

#include "kernels/common/combine.h"
#include "kernels/common/indices.cuh"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/memory.cuh"
#include "kernels/cuda/teams.cuh"

namespace opwheel::kernels::cuda {

// Group g has the members [ptr[g], ptr[g + 1]), which are among the first `members`.
struct GroupsToFold {
  const int64_t* ptr;
  int64_t groups, members, columns;
};

namespace {

constexpr int64_t kRun = 128;

template <Reduce R, class Value>
struct Fold;

template <Reduce R, class T, int N>
struct Fold<R, Pack<T, N>> {
  __device__ static Pack<T, N> start() {
    constexpr T kIdentity = identity<R, T>();
    Pack<T, N> pack;
    OPWHEEL_CUDA_UNROLL
    for (T& each : pack.at) each = kIdentity;
    return pack;
  }

  __device__ Pack<T, N> operator()(Pack<T, N> so_far, Pack<T, N> next) const {
    OPWHEEL_CUDA_UNROLL
    for (int n = 0; n < N; ++n) so_far.at[n] = combine<R>(so_far.at[n], next.at[n]);
    return so_far;
  }
};

// What one pass leaves, as the terms of the next.
template <class V>
struct FoldedRuns {
  using Value = V;
  __device__ Value term(int64_t run, int64_t column) const { return runs[run * columns + column]; }

  const Value* runs;
  int64_t columns;
};

template <Reduce R, class Terms, class Value>
__device__ void fold_members(const Terms& terms, int64_t column, Strided members, Value& so_far) {
  in_batches(
      members, [&](int64_t member) { return terms.term(member, column); },
      [&](int64_t, const Value& term) { so_far = Fold<R, Value>{}(so_far, term); });
}

// Each run stands for `span` members.
template <Reduce R, class Terms>
__global__ void fold_runs(Terms terms, GroupsToFold layout, int64_t span, Teams teams,
                          typename Terms::Value* runs) {
  using Folding = Fold<R, typename Terms::Value>;
  for (const int64_t warp : each_warp(teams.warps())) {
    const Seat seat = teams.seat(warp);
    const int64_t run = seat.group;
    const int64_t group = group_found_together(layout.ptr, layout.groups, run * span, teams.size());
    const bool is_within_group =
        seat.active && group >= 0 && layout.ptr[group + 1] >= (run + 1) * span;
    auto folded = Folding::start();
    if (is_within_group) {
      fold_members<R>(terms, seat.column, {run * kRun + seat.slice, teams.slices, (run + 1) * kRun},
                      folded);
    }
    folded = teams.across_slices(folded, Folding{});
    if (is_within_group && seat.slice == 0) runs[run * layout.columns + seat.column] = folded;
  }
}

// Folds what the next pass's runs do not cover of [first, last), and narrows it to those runs.
template <Reduce R, class Terms, class Value>
__device__ void fold_ends(const Terms& terms, const Seat& seat, int slices, int64_t& first,
                          int64_t& last, Value& so_far) {
  const int64_t first_run = divide_up(first, kRun), last_run = last / kRun;
  const bool has_runs = first_run < last_run;
  // A loop keeps the code small.
  for (int end = 0; end <= has_runs; ++end) {
    const int64_t from = end == 0 ? first : last_run * kRun;
    const int64_t to = end == 0 && has_runs ? first_run * kRun : last;
    fold_members<R>(terms, seat.column, {from + seat.slice, slices, to}, so_far);
  }
  first = first_run;
  last = last_run;
}

template <Reduce R, class Terms>
__global__ void fold_rest(Terms terms, GroupsToFold layout, Teams teams,
                          const typename Terms::Value* runs) {
  using Value = typename Terms::Value;
  for (const int64_t warp : each_warp(teams.warps())) {
    const Seat seat = teams.seat(warp);
    Value folded = Fold<R, Value>::start();
    if (seat.active) {
      int64_t first = layout.ptr[seat.group], last = layout.ptr[seat.group + 1];
      fold_ends<R>(terms, seat, teams.slices, first, last, folded);
      FoldedRuns<Value> level{runs, layout.columns};
      for (int64_t count = layout.members / kRun; first < last; count /= kRun) {
        fold_ends<R>(level, seat, teams.slices, first, last, folded);
        level.runs += count * layout.columns;
      }
    }
    folded = teams.across_slices(folded, Fold<R, Value>{});
    if (seat.active && seat.slice == 0) terms.store(seat.group, seat.column, folded);
  }
}

template <Reduce R, class Terms>
void fold_groups(const Terms& terms, const GroupsToFold& layout) {
  using Value = typename Terms::Value;
  if (layout.groups == 0 || layout.columns == 0) return;
  // All passes together leave no more than this.
  const Scratch<Value> runs(layout.members / (kRun - 1), layout.columns);
  Value *below = nullptr, *level = runs.get();
  for (int64_t span = kRun; span <= layout.members; span *= kRun) {
    const Teams teams(layout.members / span, layout.columns, kRun);
    if (below) {
      launch_warps(fold_runs<R, FoldedRuns<Value>>, teams.warps(),
                   FoldedRuns<Value>{below, layout.columns}, layout, span, teams, level);
    } else {
      launch_warps(fold_runs<R, Terms>, teams.warps(), terms, layout, span, teams, level);
    }
    below = std::exchange(level, level + teams.groups * layout.columns);
  }
  const Teams teams(layout.groups, layout.columns, layout.members / layout.groups);
  launch_warps(fold_rest<R, Terms>, teams.warps(), terms, layout, teams, runs.get());
}

}  // namespace
}  // namespace opwheel::kernels::cuda
