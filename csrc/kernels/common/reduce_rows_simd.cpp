#include "kernels/common/careful_sum.h"
#include "kernels/common/indices.h"
#include "kernels/common/reduce_rows.h"
#include "kernels/common/simd.h"

namespace opwheel::kernels {
namespace {

// Rows that are wide, or reached through an index, are fetched this many members ahead, unless all
// of them fit in the cache.
constexpr int64_t kPrefetchAhead = 32;
constexpr int64_t kBytesInCache = 1 << 20;
// So many vectors step back only together, since their own offsets would not fit in registers.
constexpr int kWholeBlock = 8;
// AVX-512 leaves them to AVX2, whose vectors they would fill no less.
constexpr bool kTakesNarrowRows = kIsa != Isa::avx512;
constexpr int kLanesInLine = kCacheLineBytes / sizeof(float);

// Keeps U vectors of N columns in registers while it walks a group. The last vectors of a row
// step back to overlap the ones before, so there is no remainder loop and N <= width must hold.
template <class T, Reduce R, int N, int U>
[[gnu::noinline]] void reduce_groups(const Reduction& reduction, const RowGroups& layout,
                                     int64_t batch, int64_t first_group, int64_t last_group) {
  using W = Wide<T>;
  using A = Running<T, R>;
  constexpr bool kIsFloatSum = R == Reduce::Sum && !std::is_integral_v<T>;
  using Id = std::conditional_t<N == 1 || sizeof(W) == 8, int64_t, int32_t>;
  constexpr int kVectorsPerLine = kCacheLineBytes / (N * sizeof(T));

  const int64_t width = layout.width, members = layout.members;
  const int64_t index_batch = layout.per_batch ? batch : 0;
  const int64_t* const ptr = layout.ptr + index_batch * (layout.groups + 1);
  const int64_t* const rows = layout.rows ? layout.rows + index_batch * members : nullptr;
  const W* const weights = static_cast<const W*>(layout.weights);
  const T* const src = static_cast<const T*>(reduction.src) + batch * layout.src_rows * width;
  const T* const initial = static_cast<const T*>(reduction.initial);
  T* const out = static_cast<T*>(reduction.out);
  int64_t* const arg = reduction.arg;
  const Reduce reduce = reduction.reduce;
  const bool prefetches =
      (rows || U > 2) && layout.src_rows * width > kBytesInCache / int64_t{sizeof(T)};
  const int64_t last_to_prefetch = prefetches ? members - kPrefetchAhead : 0;
  const bool arg_is_row = layout.arg_is_row && rows;
  const W limit = !layout.finite_limit_without_winner ? 0
                  : R == Reduce::Min                  ? kLargestFinite<T>
                                                      : -kLargestFinite<T>;

  for (int64_t group = first_group; group < last_group; ++group) {
    const int64_t first = ptr[group], last = ptr[group + 1];
    const int64_t out_row = (batch * layout.groups + group) * width;
    // No integer stands outside the values as infinity does, so there the first member leads.
    const bool first_leads = std::is_integral_v<T> && !initial && first < last;
    const Id leader = !first_leads ? members : arg_is_row ? rows[first] : first;

    for (int64_t block = 0; block < width; block += N * U) {
      int64_t column[U];
      Vec<A, N> so_far[U];
      [[maybe_unused]] Vec<Id, N> winner[U];
      OPWHEEL_UNROLL
      for (int u = 0; u < U; ++u) {
        column[u] =
            U == kWholeBlock ? min(block, width - N * U) + u * N : min(block + u * N, width - N);
        constexpr W kIdentity = identity<R, W>();
        so_far[u] =
            convert<A, N>(initial ? load<N>(initial + out_row + column[u]) : splat<N>(kIdentity));
        winner[u] = splat<N>(leader);
      }

      const auto add_members = [&](int64_t j, int64_t end) __attribute__((always_inline)) {
        for (; j < end; ++j) {
          const int64_t row = rows ? rows[j] : j;
          if (j < last_to_prefetch) {
            const T* ahead = src + (rows ? rows[j + kPrefetchAhead] : j + kPrefetchAhead) * width;
            OPWHEEL_UNROLL
            for (int u = 0; u < U; u += kVectorsPerLine) __builtin_prefetch(ahead + column[u]);
            if (N > 1) __builtin_prefetch(ahead + column[U - 1] + N - 1);
          }
          const W weight = weights ? weights[j] : 1;
          [[maybe_unused]] const auto id = splat<N>(static_cast<Id>(arg_is_row ? row : j));
          OPWHEEL_UNROLL
          for (int u = 0; u < U; ++u) {
            const Vec<W, N> value = load<N>(src + row * width + column[u]) * weight;
            if constexpr (has_winner(R)) winner[u] = beats<R>(value, so_far[u]) ? id : winner[u];
            so_far[u] = combine<R>(so_far[u], convert<A, N>(value));
          }
        }
      };

      // See Note [Sums of groups].
      const bool is_long = kIsFloatSum && last - first > kTermsPerBlock;
      if (__builtin_expect(!is_long, true)) {
        add_members(first, last);
      } else if constexpr (kIsFloatSum) {
        Vec<double, N> total[U] = {};
        for (int64_t j = first; j < last; j += kTermsPerBlock) {
          add_members(j, min(j + kTermsPerBlock, last));
          OPWHEEL_UNROLL
          for (int u = 0; u < U; ++u) {
            total[u] += convert<double, N>(so_far[u]);
            so_far[u] = Vec<W, N>{};
          }
        }
        const double divisor = is_mean(reduce) ? last - first : 1;
        OPWHEEL_UNROLL
        for (int u = 0; u < U; ++u) so_far[u] = convert<W, N>(total[u] / divisor);
      }

      OPWHEEL_UNROLL
      for (int u = 0; u < U; ++u) {
        Vec<W, N> result = convert<W, N>(so_far[u]);
        if constexpr (has_winner(R)) {
          const auto fallback = splat<N>(first < last ? limit : W{0});
          if (!initial) result = winner[u] == static_cast<Id>(members) ? fallback : result;
          if (arg) store<N>(arg + out_row + column[u], convert<int64_t, N>(winner[u]));
        } else if (kIsFloatSum && is_mean(reduce) && !is_long) {
          result = mean_of<W>(result, last - first, reduce);
        }
        store<N>(out + out_row + column[u], result);
      }
    }
  }
}

using ReduceGroups = void (*)(const Reduction&, const RowGroups&, int64_t, int64_t, int64_t);

// The widest vectors that fit in a row, and as many as cover it or fit in the registers.
template <class T, Reduce R, int N = kLanes<Running<T, R>>>
ReduceGroups fitted_to(int64_t width) {
  if constexpr (N == 1) {
    return reduce_groups<T, R, 1, 1>;
  } else {
    if constexpr (kTakesNarrowRows) {
      if (width < N) return fitted_to<T, R, N / 2>(width);
    }
    if constexpr (N == kLanes<Running<T, R>>) {
      if constexpr (!has_winner(R)) {
        if (width >= kWholeBlock * N) return reduce_groups<T, R, N, kWholeBlock>;
      }
      if (width > 2 * N) return reduce_groups<T, R, N, 4>;
    }
    return reduce_groups<T, R, N, 2>;
  }
}

// The commonest job, a sum of float32 rows through an index, with no choice left in its loop. Its
// results are those of reduce_groups. It gives the first group that it leaves to that.
// Rows that are `Whole` are just U vectors, and fill their cache lines.
template <int N, int U, bool Whole = false>
[[gnu::noinline]] int64_t sum_short_groups(const Reduction& reduction, const RowGroups& layout,
                                           int64_t batch, int64_t group, int64_t last_group) {
  static constexpr float kOne = 1;
  const int64_t width = Whole ? U * N : layout.width, span = min<int64_t>(width, U * N);
  const int64_t *const ptr = layout.ptr, *const rows = layout.rows;
  const float* const weights = layout.weights ? static_cast<const float*>(layout.weights) : &kOne;
  const int64_t weight_mask = layout.weights ? -1 : 0, end = layout.members - kPrefetchAhead;
  const float* const src =
      static_cast<const float*>(reduction.src) + batch * layout.src_rows * width;
  float* const out = static_cast<float*>(reduction.out) + batch * layout.groups * width;
  const uint64_t src_rows = layout.src_rows;
  const bool divides = is_mean(reduction.reduce);
  const auto column = [span](int u) { return u + 1 < U || U == 1 ? u * N : span - N; };

  for (; group < last_group; ++group) {
    const int64_t first = ptr[group], last = ptr[group + 1];
    if (last - first > kTermsPerBlock || last > end) break;
    int64_t block = 0;
    do {
      const int64_t start = U <= 4 ? 0 : min(block, width - span);
      Vec<float, N> sums[U] = {};
      for (int64_t j = first; j < last; ++j) {
        if constexpr (N > 2) {
          // As a number, since that row has not been checked.
          const uintptr_t ahead = reinterpret_cast<uintptr_t>(src + start) +
                                  rows[j + kPrefetchAhead] * (width * sizeof(float));
          const auto prefetch = [=](int64_t k) __attribute__((always_inline)) {
            __builtin_prefetch(reinterpret_cast<const void*>(ahead + k * sizeof(float)));
          };
          OPWHEEL_UNROLL
          for (int k = 0; k <= (U - 1) * N; k += kLanesInLine) prefetch(k);
          if (!Whole) prefetch(span - 1);
        }
        if (__builtin_expect(static_cast<uint64_t>(rows[j]) >= src_rows, false)) return group;
        const float* const row = src + start + rows[j] * width;
        OPWHEEL_UNROLL
        for (int u = 0; u < U; ++u) sums[u] += load<N>(row + column(u)) * weights[j & weight_mask];
      }
      OPWHEEL_UNROLL
      for (int u = 0; u < U; ++u) {
        if (divides) sums[u] = mean_of<float>(sums[u], last - first, Reduce::Mean);
        store<N>(out + group * width + start + column(u), sums[u]);
      }
    } while (U > 4 && (block += U * N) < width);
  }
  return group;
}

using SumShortGroups = decltype(&sum_short_groups<1, 1>);

// A row is cut into equal blocks of at most 8 vectors.
template <int N = kLanes<float>>
SumShortGroups short_sum_for(int64_t width) {
  if constexpr (N == 1) {
    return sum_short_groups<1, 1, true>;
  } else if constexpr (N < kLanes<float>) {
    if (width < N) return short_sum_for<N / 2>(width);
    return sum_short_groups<N, 2>;
  } else {
    if constexpr (kTakesNarrowRows) {
      if (width < N) return short_sum_for<N / 2>(width);
    }
    static constexpr SumShortGroups kByVectors[] = {sum_short_groups<N, 1>, sum_short_groups<N, 2>,
                                                    sum_short_groups<N, 3>, sum_short_groups<N, 4>,
                                                    sum_short_groups<N, 5>, sum_short_groups<N, 6>,
                                                    sum_short_groups<N, 7>, sum_short_groups<N, 8>};
    const int64_t vectors = (width + N - 1) / N, blocks = (vectors + 7) / 8;
    return kByVectors[(vectors - 1) / blocks];
  }
}

template <int U = kLanesInLine / kLanes<float>>
SumShortGroups short_sum_of_lines(int64_t width) {
  if (width == U * kLanes<float>) return sum_short_groups<kLanes<float>, U, true>;
  if constexpr (U < 8) return short_sum_of_lines<2 * U>(width);
  return short_sum_for(width);
}

inline bool has_short_sums(const Reduction& reduction, const RowGroups& layout) {
  // Below 4 columns it does not prefetch.
  const bool waits = layout.width < 4 && layout.src_rows * layout.width * 4 > kBytesInCache;
  return reduction.dtype == DType::Float32 && layout.rows && !layout.per_batch && !waits &&
         !reduction.initial && (reduction.reduce == Reduce::Sum || is_mean(reduction.reduce));
}

bool has_bad_row(const RowGroups& layout, int64_t first_group, int64_t last_group) {
  if (!layout.checks_rows) return false;
  // The general loop also takes the addresses of the rows ahead.
  const int64_t first = layout.ptr[first_group];
  const int64_t last = min(layout.ptr[last_group] + kPrefetchAhead, layout.members);
  if (first >= last) return false;
  const IndexSummary found = summarize_range<kIsa>(layout.rows, first, last);
  return found.lowest < 0 || found.highest >= layout.src_rows;
}

}  // namespace

template <>
bool reduce_row_range<kIsa>(const Reduction& reduction, const RowGroups& layout, int64_t batch,
                            int64_t first_group, int64_t last_group) {
  // Vectors hold winners in 32 bits.
  const bool needs_long_ids = has_winner(reduction.reduce) && layout.members > INT32_MAX;
  if constexpr (!kTakesNarrowRows) {
    if (layout.width < kLanes<float> || needs_long_ids)
      return reduce_row_range<Isa::avx2>(reduction, layout, batch, first_group, last_group);
  }
  if (!kIsLastResort && has_short_sums(reduction, layout)) {
    const bool is_aligned = reinterpret_cast<uintptr_t>(reduction.src) % kCacheLineBytes == 0;
    const auto quickly =
        is_aligned ? short_sum_of_lines(layout.width) : short_sum_for(layout.width);
    const auto in_general = fitted_to<float, Reduce::Sum>(layout.width);
    for (int64_t group = first_group, next;
         (group = quickly(reduction, layout, batch, group, last_group)) < last_group;
         group = next) {
      next = layout.ptr[group + 1] > layout.members - kPrefetchAhead ? last_group : group + 1;
      if (has_bad_row(layout, group, next)) return false;
      in_general(reduction, layout, batch, group, next);
    }
    return true;
  }
  if (has_bad_row(layout, first_group, last_group)) return false;
  visit_floating_or_int64(reduction.dtype, [&](auto element) {
    visit_reduce(reduction.reduce, [&](auto tag) {
      fitted_to<decltype(element), decltype(tag)::value>(needs_long_ids ? 1 : layout.width)(
          reduction, layout, batch, first_group, last_group);
    });
  });
  return true;
}

}  // namespace opwheel::kernels
