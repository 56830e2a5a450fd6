// The vector type, on the GCC and Clang vector extensions.
//
// Vec<T, N> takes the usual operators, and `mask ? a : b` chooses by lane. Vec<T, 1> is plain T,
// so a loop written once serves every width. Ordinary files may include this too, for the
// 16-bit floats. All of it has internal linkage: see Note [Instruction sets].
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "kernels/common/cpu.h"
#include "kernels/common/dtype.h"

#ifndef OPWHEEL_ISA
#define OPWHEEL_ISA baseline
#endif

// Keeps arrays of vectors in registers.
#define OPWHEEL_UNROLL _Pragma("GCC unroll 16")

namespace opwheel::kernels {
namespace {

constexpr Isa kIsa = Isa::OPWHEEL_ISA;
constexpr int kVectorBytes = kIsa == Isa::avx512 ? 64 : kIsa == Isa::avx2 ? 32 : 16;
constexpr int kCacheLineBytes = 64;
// For the few x86 CPUs without AVX2. They do without some shortcuts, to keep the library small.
#ifdef OPWHEEL_X86
constexpr bool kIsLastResort = kIsa == Isa::baseline;
#else
constexpr bool kIsLastResort = false;
#endif

// How many T one register holds, once widened.
template <class T>
constexpr int kLanes = kVectorBytes / sizeof(Wide<T>);

template <class T, int N>
struct VecOf {
  typedef T type __attribute__((vector_size(sizeof(T) * N)));
};
template <class T>
struct VecOf<T, 1> {
  using type = T;
};
template <class T, int N>
using Vec = typename VecOf<T, N>::type;

template <class To, class From>
inline To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

// Subtracting keeps the sign of a zero, which adding would lose.
template <int N, class T>
inline Vec<T, N> splat(T value) {
  return value - Vec<T, N>{};
}

template <class To, int N, class V>
inline Vec<To, N> convert(V from) {
  if constexpr (N == 1) {
    return static_cast<To>(from);
  } else {
    return __builtin_convertvector(from, Vec<To, N>);
  }
}

template <class V>
inline V min(V a, V b) {
  return a < b ? a : b;
}

template <class V>
inline V max(V a, V b) {
  return a > b ? a : b;
}

template <int N>
inline Vec<float, N> widen_float16(Vec<uint16_t, N> half) {
#ifdef __AVX512F__
  // The masked forms, because GCC 12 warns about its own header for the plain ones.
  if constexpr (N == 16) return _mm512_maskz_cvtph_ps(0xffff, bit_cast<__m256i>(half));
#endif
#ifdef __AVX2__
  if constexpr (N == 8) return _mm256_cvtph_ps(bit_cast<__m128i>(half));
#endif
  using Bits = Vec<uint32_t, N>;
  using Floats = Vec<float, N>;
  const Bits bits = convert<uint32_t, N>(half);
  const Bits magnitude = bits & 0x7fffu;
  const Bits normal = (magnitude << 13) + ((127u - 15u) << 23);
  // A subnormal counts units of 2^-24, which is the last place of 0.5f.
  const Bits subnormal = bit_cast<Bits>(bit_cast<Floats>(magnitude | 0x3f000000u) - 0.5f);
  const Bits finite = magnitude < 0x0400u ? subnormal : normal;
  const Bits result = magnitude >= 0x7c00u ? normal | 0x7f800000u : finite;
  return bit_cast<Floats>(result | ((bits & 0x8000u) << 16));
}

template <int N>
inline Vec<uint16_t, N> round_to_float16(Vec<float, N> value) {
#ifdef __AVX512F__
  if constexpr (N == 16) {
    return bit_cast<Vec<uint16_t, N>>(
        _mm512_maskz_cvtps_ph(0xffff, value, _MM_FROUND_TO_NEAREST_INT));
  }
#endif
#ifdef __AVX2__
  if constexpr (N == 8) {
    return bit_cast<Vec<uint16_t, N>>(_mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
  }
#endif
  using Bits = Vec<uint32_t, N>;
  constexpr uint32_t kSmallestNormal = (127u - 14u) << 23, kInfinity = 0x7f800000u;
  const Bits bits = bit_cast<Bits>(value);
  const Bits magnitude = bits & 0x7fffffffu;
  const Bits to_nearest_even = magnitude + 0xfffu + ((magnitude >> 13) & 1u);
  const Bits normal = min((to_nearest_even - ((127u - 15u) << 23)) >> 13, splat<N>(0x7c00u));
  const Bits subnormal = bit_cast<Bits>(bit_cast<Vec<float, N>>(magnitude) + 0.5f) - 0x3f000000u;
  const Bits number = magnitude < kSmallestNormal ? subnormal : normal;
  const Bits result = magnitude > kInfinity ? splat<N>(0x7e00u) : number;
  return convert<uint16_t, N>(result | ((bits >> 16) & 0x8000u));
}

template <int N>
inline Vec<uint16_t, N> round_to_bfloat16(Vec<float, N> value) {
  const auto bits = bit_cast<Vec<uint32_t, N>>(value);
  const auto to_nearest_even = (bits + 0x7fffu + ((bits >> 16) & 1u)) >> 16;
  return convert<uint16_t, N>(value == value ? to_nearest_even : splat<N>(0x7fc0u));
}

// N elements from any address, widened.
template <int N, class T>
inline Vec<Wide<T>, N> load(const T* from) {
  Vec<std::conditional_t<std::is_class_v<T>, uint16_t, T>, N> stored;
  __builtin_memcpy(&stored, from, sizeof stored);
  if constexpr (std::is_same_v<T, Float16>) {
    return widen_float16<N>(stored);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return bit_cast<Vec<float, N>>(convert<uint32_t, N>(stored) << 16);
  } else {
    return stored;
  }
}

template <int N, class T>
inline void store(T* to, Vec<Wide<T>, N> value) {
  if constexpr (std::is_same_v<T, Float16>) {
    const auto stored = round_to_float16<N>(value);
    __builtin_memcpy(to, &stored, sizeof stored);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    const auto stored = round_to_bfloat16<N>(value);
    __builtin_memcpy(to, &stored, sizeof stored);
  } else {
    __builtin_memcpy(to, &value, sizeof value);
  }
}

// Whether a comparison of whole registers held in any lane.
template <class Mask>
inline bool any(Mask mask) {
  static_assert(sizeof(Mask) == kVectorBytes);
#if defined(__AVX512F__)
  return _mm512_movepi32_mask(bit_cast<__m512i>(mask)) != 0;
#else
#ifdef __AVX2__
  if constexpr (sizeof(Mask) == 32) return _mm256_movemask_epi8(bit_cast<__m256i>(mask)) != 0;
#endif
  const auto words = bit_cast<Vec<uint64_t, kVectorBytes / 8>>(mask);
  uint64_t bits = 0;
  for (int i = 0; i < kVectorBytes / 8; ++i) bits |= words[i];
  return bits != 0;
#endif
}

// Bit i tells whether a comparison of whole registers held in lane i.
template <class Mask>
inline unsigned bits_of(Mask mask) {
  static_assert(sizeof(Mask) == kVectorBytes);
  [[maybe_unused]] constexpr bool kIsFloat = sizeof(mask[0]) == 4;
#if defined(__AVX512F__)
  const auto whole = bit_cast<__m512i>(mask);
  return kIsFloat ? _mm512_movepi32_mask(whole) : _mm512_movepi64_mask(whole);
#else
#ifdef __AVX2__
  if constexpr (sizeof(Mask) == 32) {
    return kIsFloat ? _mm256_movemask_ps(bit_cast<__m256>(mask))
                    : _mm256_movemask_pd(bit_cast<__m256d>(mask));
  }
#endif
  unsigned bits = 0;
  for (unsigned i = 0; i < sizeof(Mask) / sizeof(mask[0]); ++i) bits |= mask[i] & (1u << i);
  return bits;
#endif
}

// Combines the lanes of a vector, by halves.
template <class T, int N, class Combine>
inline T fold(Vec<T, N> lanes, const Combine& combine) {
  if constexpr (N == 1) {
    return lanes;
  } else {
    struct Halves {
      Vec<T, N / 2> low, high;
    };
    const auto halves = bit_cast<Halves>(lanes);
    return fold<T, N / 2>(combine(halves.low, halves.high), combine);
  }
}

template <class T, int N>
inline T sum_of(Vec<T, N> lanes) {
  return fold<T, N>(lanes, [](auto a, auto b) { return a + b; });
}

// Of a whole register.
template <class T>
inline T lowest_of(Vec<T, kLanes<T>> lanes) {
  return fold<T, kLanes<T>>(lanes, [](auto a, auto b) { return min(a, b); });
}

template <class T>
inline T highest_of(Vec<T, kLanes<T>> lanes) {
  return fold<T, kLanes<T>>(lanes, [](auto a, auto b) { return max(a, b); });
}

// 0, 1, 2, ...
template <class T, int N>
inline Vec<T, N> rising() {
  static constexpr T kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load<N>(kNumbers);
}

// A count of lanes as a value, for generic lambdas: `lanes()` is a constant.
template <int N>
struct Lanes {
  constexpr int operator()() const { return N; }
};

// Calls `body(lanes)` with the most lanes, up to N, that `count` elements fill.
template <int N, class Body>
inline void visit_lanes(int64_t count, const Body& body) {
  if constexpr (N > 1) {
    if (count < N) return visit_lanes<(N > 4 ? N / 2 : 1)>(count, body);
  }
  body(Lanes<N>{});
}

// Calls `body(lanes, i)` over [first, count): with N lanes, and then with fewer for the rest.
template <int N, class Body>
[[gnu::always_inline]] inline void for_each_vector(int64_t count, const Body& body,
                                                   int64_t first = 0) {
  for (; first + N <= count; first += N) body(Lanes<N>{}, first);
  if constexpr (N > 1) {
    if (first < count) for_each_vector<(N > 4 ? N / 2 : 1)>(count, body, first);
  }
}

// For short rows, where a call of memcpy would cost more than the copy.
template <class T>
[[gnu::always_inline]] inline void copy_row(const T* from, int64_t count, T* to) {
  for_each_vector<kLanes<T>>(
      count, [=](auto lanes, int64_t k) { store<lanes()>(to + k, load<lanes()>(from + k)); });
}

// Lanes First, First + 1, ... of a and of b, in turn.
template <int First, class V, int... Lane>
inline V interleave(V a, V b, std::integer_sequence<int, Lane...>) {
  constexpr int N = sizeof...(Lane);
#ifdef __clang__
  return __builtin_shufflevector(a, b, (First + Lane / 2 + Lane % 2 * N)...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){(First + Lane / 2 + Lane % 2 * N)...});
#endif
}

template <int First, class V, int... Lane>
inline V every_other_lane(V a, V b, std::integer_sequence<int, Lane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, (First + 2 * Lane)...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){(First + 2 * Lane)...});
#endif
}

// One member of each of N pairs.
template <int Member, int N, class T>
inline Vec<T, N> every_other(const T* pairs) {
  if constexpr (N == 1) {
    return pairs[Member];
  } else {
    return every_other_lane<Member>(load<N>(pairs), load<N>(pairs + N),
                                    std::make_integer_sequence<int, N>{});
  }
}

// Transposes N vectors of N lanes in place.
template <int N, class V>
[[gnu::always_inline]] inline void transpose(V (&rows)[N]) {
  if constexpr (N > 1) {
    constexpr auto kEachLane = std::make_integer_sequence<int, N>{};
    OPWHEEL_UNROLL
    for (int round = 0; round < __builtin_ctz(N); ++round) {
      V mixed[N];
      OPWHEEL_UNROLL
      for (int i = 0; i < N / 2; ++i) {
        mixed[2 * i] = interleave<0>(rows[i], rows[i + N / 2], kEachLane);
        mixed[2 * i + 1] = interleave<N / 2>(rows[i], rows[i + N / 2], kEachLane);
      }
      OPWHEEL_UNROLL
      for (int i = 0; i < N; ++i) rows[i] = mixed[i];
    }
  }
}

}  // namespace
}  // namespace opwheel::kernels
