// Element types, and the step from a run-time DType to a C++ type.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

namespace opwheel {

enum class DType {
  Bool,
  UInt8,
  Int8,
  Int16,
  Int32,
  Int64,
  Float16,
  BFloat16,
  Float32,
  Float64,
  Complex64,
  Complex128,
  Other,
};

// Storage only: simd.h widens these to float on load and rounds them on store.
struct Float16 {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

// The type that arithmetic on T is done in.
template <class T>
using Wide = std::conditional_t<std::is_class_v<T>, float, T>;

template <class T>
constexpr Wide<T> kLargestFinite =
    std::is_same_v<T, Float16>    ? Wide<T>(65504.0f)
    : std::is_same_v<T, BFloat16> ? Wide<T>(0x1.fep127f)
                                  : std::numeric_limits<Wide<T>>::max();

const char* name_of(DType dtype);
int64_t size_of(DType dtype);
bool is_floating(DType dtype);
bool is_integral(DType dtype);
bool is_complex(DType dtype);

// That of a complex number's two parts. Any other dtype is its own.
DType part_of(DType dtype);

// float32 for the 16-bit floats, int64 for every integer type and bool.
DType wide(DType dtype);

// Each visit_* calls `body` with a value of the matching type. The ops layer converts first, so
// a miss is a fault of ours.
[[noreturn]] void throw_unhandled(DType dtype);

template <class Body>
void visit_wide_floating(DType dtype, const Body& body) {
  if (dtype == DType::Float32) return body(float{});
  if (dtype == DType::Float64) return body(double{});
  throw_unhandled(dtype);
}

template <class Body>
void visit_wide(DType dtype, const Body& body) {
  if (dtype == DType::Int64) return body(int64_t{});
  visit_wide_floating(dtype, body);
}

template <class Body>
void visit_floating(DType dtype, const Body& body) {
  if (dtype == DType::Float16) return body(Float16{});
  if (dtype == DType::BFloat16) return body(BFloat16{});
  visit_wide_floating(dtype, body);
}

template <class Body>
void visit_floating_or_int64(DType dtype, const Body& body) {
  if (dtype == DType::Int64) return body(int64_t{});
  visit_floating(dtype, body);
}

// For kernels that only move elements: an unsigned integer of the same size.
template <class Body>
void visit_bits(DType dtype, const Body& body) {
  switch (size_of(dtype)) {
    case 1: return body(uint8_t{});
    case 2: return body(uint16_t{});
    case 4: return body(uint32_t{});
    case 8: return body(uint64_t{});
    default: throw_unhandled(dtype);
  }
}

}  // namespace opwheel
