#include "kernels/common/careful_sum.h"
#include "kernels/common/reduce_rows.h"
#include "kernels/common/simd.h"

namespace opwheel::kernels {
namespace {

// Rows that are wide, or reached through an index, are fetched this many members ahead, unless all
// of them fit in the cache.
constexpr int64_t kPrefetchAhead = 16;
constexpr int64_t kBytesInCache = 1 << 20;
// So many vectors step back only together, since their own offsets would not fit in registers.
constexpr int kWholeBlock = 8;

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
        // In a narrow product, the choices of the general loop would cost more than the arithmetic.
        if constexpr (R == Reduce::Sum && N <= 2) {
          for (const bool is_plain = rows && weights && !prefetches; is_plain && j < end; ++j) {
            const T* const row = src + rows[j] * width;
            OPWHEEL_UNROLL
            for (int u = 0; u < U; ++u) so_far[u] += load<N>(row + column[u]) * weights[j];
          }
        }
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
    if (width < N) return fitted_to<T, R, N / 2>(width);
    if constexpr (N == kLanes<Running<T, R>>) {
      if constexpr (!has_winner(R)) {
        if (width >= kWholeBlock * N) return reduce_groups<T, R, N, kWholeBlock>;
      }
      if (width > 2 * N) return reduce_groups<T, R, N, 4>;
    }
    return reduce_groups<T, R, N, 2>;
  }
}

}  // namespace

template <>
void reduce_row_range<kIsa>(const Reduction& reduction, const RowGroups& layout, int64_t batch,
                            int64_t first_group, int64_t last_group) {
  // Vectors hold winners in 32 bits.
  const bool needs_long_ids = has_winner(reduction.reduce) && layout.members > INT32_MAX;
  visit_floating_or_int64(reduction.dtype, [&](auto element) {
    visit_reduce(reduction.reduce, [&](auto tag) {
      fitted_to<decltype(element), decltype(tag)::value>(needs_long_ids ? 1 : layout.width)(
          reduction, layout, batch, first_group, last_group);
    });
  });
}

}  // namespace opwheel::kernels
