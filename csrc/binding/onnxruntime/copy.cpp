// Copies between any strides and real dtypes, and rounds as torch does.
#include <algorithm>
#include <cstring>

#include "binding/tensor.h"
#include "kernels/common/parallel.h"
#include "kernels/common/simd.h"

namespace opwheel {
namespace {

struct Axis {
  int64_t size, to_step, from_step;
};

// Innermost first, with those joined that both sides step through evenly.
std::vector<Axis> axes_of(const Tensor& to, const Tensor& from) {
  const Shape shape = to.shape(), to_steps = to.strides(), from_steps = from.strides();
  std::vector<Axis> axes;
  for (size_t d = shape.size(); d-- > 0;) {
    if (shape[d] == 1) continue;
    Axis* const inner = axes.empty() ? nullptr : &axes.back();
    if (inner && to_steps[d] == inner->size * inner->to_step &&
        from_steps[d] == inner->size * inner->from_step) {
      inner->size *= shape[d];
    } else {
      axes.push_back({shape[d], to_steps[d], from_steps[d]});
    }
  }
  if (axes.empty()) axes.push_back({1, 1, 1});
  return axes;
}

template <class Body>
void visit_real(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::Bool: return body(bool{});
    case DType::UInt8: return body(uint8_t{});
    case DType::Int8: return body(int8_t{});
    case DType::Int16: return body(int16_t{});
    case DType::Int32: return body(int32_t{});
    default: visit_floating_or_int64(dtype, body);
  }
}

// Whole vectors where the elements lie side by side.
template <class T, class Step>
void in_vectors(int64_t count, int64_t stride, const Step& step) {
  constexpr int kLanes = std::is_same_v<T, bool> ? 1 : 4;
  int64_t i = 0;
  for (; stride == 1 && i + kLanes <= count; i += kLanes) {
    step(i, std::integral_constant<int, kLanes>{});
  }
  for (; i < count; ++i) step(i, std::integral_constant<int, 1>{});
}

// `Between` holds every value of the source exactly. So there is one rounding, and code for each
// dtype in place of each pair.
template <class Between>
void convert_run(char* to, DType to_dtype, const char* from, DType from_dtype, Axis run) {
  constexpr int64_t kBlock = 512;
  Between block[kBlock];
  for (int64_t first = 0; first < run.size; first += kBlock) {
    const int64_t count = std::min(kBlock, run.size - first);
    visit_real(from_dtype, [&](auto element) {
      using T = decltype(element);
      // Any byte but 0 is true.
      using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
      const Stored* source = reinterpret_cast<const Stored*>(from) + first * run.from_step;
      in_vectors<T>(count, run.from_step, [&](int64_t i, auto lanes) {
        auto values = kernels::load<lanes>(source + i * run.from_step);
        if constexpr (std::is_same_v<T, bool>) values = values != 0;
        kernels::store<lanes>(block + i, kernels::convert<Between, lanes>(values));
      });
    });
    visit_real(to_dtype, [&](auto element) {
      using T = decltype(element);
      T* target = reinterpret_cast<T*>(to) + first * run.to_step;
      in_vectors<T>(count, run.to_step, [&](int64_t i, auto lanes) {
        kernels::store<lanes>(target + i * run.to_step,
                              kernels::convert<Wide<T>, lanes>(kernels::load<lanes>(block + i)));
      });
    });
  }
}

void copy_run(char* to, DType to_dtype, const char* from, DType from_dtype, Axis run) {
  if (to_dtype != from_dtype) {
    const auto convert = is_integral(from_dtype) ? convert_run<int64_t> : convert_run<double>;
    return convert(to, to_dtype, from, from_dtype, run);
  }
  visit_bits(to_dtype, [&](auto bits) {
    constexpr int64_t kBytes = sizeof bits;
    if (run.to_step == 1 && run.from_step == 1) {
      std::memcpy(to, from, run.size * kBytes);
      return;
    }
    for (int64_t i = 0; i < run.size; ++i) {
      std::memcpy(to + i * run.to_step * kBytes, from + i * run.from_step * kBytes, kBytes);
    }
  });
}

}  // namespace

void Tensor::copy_at_once(const Tensor& source) const {
  const int64_t count = numel();
  if (count == 0 || this == &source) return;
  const std::vector<Axis> axes = axes_of(*this, source);
  const Axis inner = axes.front();
  const DType to_dtype = dtype(), from_dtype = source.dtype();
  const int64_t to_bytes = size_of(to_dtype), from_bytes = size_of(from_dtype);
  char* const to = static_cast<char*>(data());
  const char* const from = static_cast<const char*>(source.data());
  kernels::parallel_for_batches(
      count / inner.size, inner.size, 0, [&](int64_t row, int64_t begin, int64_t end) {
        int64_t to_start = begin * inner.to_step, from_start = begin * inner.from_step;
        for (size_t d = 1; d < axes.size(); row /= axes[d++].size) {
          to_start += row % axes[d].size * axes[d].to_step;
          from_start += row % axes[d].size * axes[d].from_step;
        }
        copy_run(to + to_start * to_bytes, to_dtype, from + from_start * from_bytes, from_dtype,
                 {end - begin, inner.to_step, inner.from_step});
      });
}

}  // namespace opwheel
