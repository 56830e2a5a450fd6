#include "kernels/common/dtype.h"

#include <stdexcept>
#include <string>

namespace opwheel {
namespace {

struct Facts {
  const char* name;
  int64_t size;
};

// In DType's order.
constexpr Facts kFacts[] = {
    {"bool", 1},
    {"uint8", 1},
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"float16", 2},
    {"bfloat16", 2},
    {"float32", 4},
    {"float64", 8},
    {"complex64", 8},
    {"complex128", 16},
    {"an unsupported dtype", 0},
};

}  // namespace

const char* name_of(DType dtype) { return kFacts[static_cast<int>(dtype)].name; }

int64_t size_of(DType dtype) { return kFacts[static_cast<int>(dtype)].size; }

bool is_floating(DType dtype) { return dtype >= DType::Float16 && dtype <= DType::Float64; }

bool is_integral(DType dtype) { return dtype <= DType::Int64; }

bool is_complex(DType dtype) { return dtype == DType::Complex64 || dtype == DType::Complex128; }

DType part_of(DType dtype) {
  if (!is_complex(dtype)) return dtype;
  return dtype == DType::Complex64 ? DType::Float32 : DType::Float64;
}

DType wide(DType dtype) {
  if (is_integral(dtype)) return DType::Int64;
  return dtype == DType::Float16 || dtype == DType::BFloat16 ? DType::Float32 : dtype;
}

void throw_unhandled(DType dtype) {
  throw std::runtime_error(std::string("internal error: no kernel for ") + name_of(dtype));
}

}  // namespace opwheel
