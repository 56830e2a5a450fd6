#include "ops/checks.h"

#include <algorithm>
#include <cmath>

#include "kernels/common/finite.h"
#include "ops/companion.h"
#include "ops/tensors.h"

namespace opwheel::ops {
namespace {

// Past any memory, and low enough that adding a few sizes cannot overflow.
constexpr int64_t kLargestSize = int64_t{1} << 60;

int64_t length_of(std::string_view name, const Tensor& vector) {
  check_rank(name, vector, 1);
  return vector.numel();
}

// From its first element to its last. torch has checked that this does not overflow.
int64_t span_of(const Tensor& tensor) {
  const Shape shape = tensor.shape(), strides = tensor.strides();
  int64_t span = 1;
  for (size_t d = 0; d < shape.size(); ++d) span += (shape[d] - 1) * strides[d];
  return span;
}

// An empty or expanded tensor can have any sizes. After this, no product of some overflows.
void check_extent(std::string_view name, const Shape& shape) {
  double extent = 1;
  for (const int64_t size : shape) extent *= std::max<int64_t>(size, 1);
  if (extent > kMostBytes) fail(name, " has shape ", shape, ", which is too large");
}

std::string name_of(Device device) { return device.is_cpu() ? "cpu" : text("cuda:", device.index); }

}  // namespace

void check_usable(std::string_view name, const Tensor& tensor) {
  if (!tensor.is_defined()) fail(name, " is an undefined tensor");
  if (!tensor.is_strided()) fail(name, " must be a dense tensor, but has another layout");
  if (const Device device = tensor.device(); !device.is_cpu()) {
    if (!binding::is_cuda(device)) {
      fail(name, " is on ", tensor.device_type(), ", but this library has CPU ",
           has_cuda_kernels() ? "and CUDA " : "", "kernels only");
    }
    if (!has_cuda_kernels()) fail_without_cuda_kernels(name);
  }
  const int64_t count = tensor.numel();
  const bool fills_its_span = count > 0 && tensor.is_contiguous();
  if (!fills_its_span) check_extent(name, tensor.shape());
  if (count == 0) return;
  // Sharded training frees the storage under a tensor, and leaves its shape.
  const int64_t held = tensor.storage_bytes(), size = size_of(tensor.dtype());
  const int64_t start = tensor.storage_offset() * size;
  if (start + (fills_its_span ? count : span_of(tensor)) * size > held) {
    fail(name, " has shape ", tensor.shape(), ", but its storage holds ", held, " bytes");
  }
}

void check_readable(std::string_view name, const Tensor& tensor) {
  check_usable(name, tensor);
  if (tensor.numel() == 0) return;
  // Forward-mode autograd makes tensors of zeros whose storage starts at null.
  const int64_t start = tensor.storage_offset() * size_of(tensor.dtype());
  if (reinterpret_cast<intptr_t>(tensor.data()) == start) fail(name, " has no memory");
}

void check_same_device(std::string_view name, const Tensor& tensor, std::string_view other_name,
                       const Tensor& other) {
  if (tensor.device() == other.device()) return;
  fail(name, " is on ", name_of(tensor.device()), ", but ", other_name, " is on ",
       name_of(other.device()));
}

void check_floating(std::string_view name, const Tensor& tensor) {
  if (!is_floating(tensor.dtype())) {
    fail(name, " must be float16, bfloat16, float32 or float64, but is ", tensor.dtype());
  }
}

void check_real(std::string_view name, const Tensor& tensor) {
  if (!is_floating(tensor.dtype()) && !is_integral(tensor.dtype())) {
    fail(name, " must be of a floating, integer or bool dtype, but is ", tensor.dtype());
  }
}

void check_floating_or_complex(std::string_view name, const Tensor& tensor) {
  if (!is_floating(part_of(tensor.dtype()))) {
    fail(name, " must be float16, bfloat16, float32, float64, complex64 or complex128, but is ",
         tensor.dtype());
  }
}

void check_numbers(std::string_view name, const Tensor& tensor) {
  if (tensor.dtype() == DType::Other) {
    fail(name, " must be of a floating, integer or bool dtype, complex64 or complex128, but is ",
         tensor.dtype());
  }
}

void check_dtype(std::string_view name, const Tensor& tensor, DType dtype) {
  if (tensor.dtype() != dtype) fail(name, " must be ", dtype, ", but is ", tensor.dtype());
}

void check_rank(std::string_view name, const Tensor& tensor, int64_t rank) {
  if (tensor.dim() != rank) {
    fail(name, " must be ", rank, "-dimensional, but has shape ", tensor.shape());
  }
}

void check_rank_at_least(std::string_view name, const Tensor& tensor, int64_t rank) {
  if (tensor.dim() < rank) {
    fail(name, " must be at least ", rank, "-dimensional, but has shape ", tensor.shape());
  }
}

void check_shape(std::string_view name, const Tensor& tensor, const Shape& shape) {
  if (tensor.shape() != shape) {
    fail(name, " must have shape ", shape, ", but has shape ", tensor.shape());
  }
}

void check_size(std::string_view name, int64_t size) {
  if (size < 0) fail(name, " must not be negative, but is ", size);
  if (size > kLargestSize) fail(name, " is ", size, ", which is too large");
}

void check_between(std::string_view name, int64_t value, int64_t lowest, int64_t highest) {
  if (value < lowest) fail(name, " must be at least ", lowest, ", but is ", value);
  if (value > highest) fail(name, " must be at most ", highest, ", but is ", value);
}

void check_finite(std::string_view name, const Tensor& tensor) {
  if (OPWHEEL_KERNEL(all_finite)(tensor.dtype(), tensor.data(), tensor.numel())) return;
  const Tensor values = on_host(tensor);
  visit_wide_floating(tensor.dtype(), [&](auto element) {
    using T = decltype(element);
    const T *first = data_of<T>(values), *last = first + tensor.numel();
    const T* found = std::find_if(first, last, [](T value) { return !std::isfinite(value); });
    if (found == last) return;
    const int64_t row_length = tensor.dim() ? tensor.numel() / tensor.size(0) : 1;
    fail(name, " must be finite, but holds ", *found, " at position ",
         (found - first) / row_length);
  });
}

void check_index_dtype(std::string_view name, const Tensor& tensor) {
  if (tensor.dtype() != DType::Int64 && tensor.dtype() != DType::Int32) {
    fail(name, " must be int64 or int32, but is ", tensor.dtype());
  }
}

Tensor as_int64(std::string_view name, const Tensor& tensor) {
  check_index_dtype(name, tensor);
  return dense(tensor, DType::Int64);
}

Tensor checked_grad(const Tensor& out_grad, const Shape& shape, DType dtype) {
  check_dtype("out_grad", out_grad, dtype);
  check_shape("out_grad", out_grad, shape);
  return dense(out_grad, wide(dtype));
}

uint64_t checked_seed(const Tensor& seed, std::string_view name) {
  check_dtype(name, seed, DType::Int64);
  check_shape(name, seed, {});
  if (on_cuda() && cuda_call().records_graph) {
    fail("a CUDA graph cannot record it, since each replay would use the same seed");
  }
  return *data_of<int64_t>(on_host(seed));
}

int64_t checked_dim(int64_t dim, std::string_view name, const Tensor& tensor) {
  check_rank_at_least(name, tensor, 1);
  if (dim < -tensor.dim() || dim >= tensor.dim()) {
    fail("dim is ", dim, ", but ", name, " has shape ", tensor.shape());
  }
  return dim < 0 ? dim + tensor.dim() : dim;
}

Indices::Indices(std::string_view name, const Tensor& tensor, int64_t row_length, int64_t own_dims,
                 Look look)
    : name_(name), tensor_(as_int64(name, tensor)), row_length_(row_length), own_dims_(own_dims) {
  if (count() == 0) {
    summary_.emplace();
  } else if (look == Look::AtOnce && !defers_checks()) {
    summary();
  }
}

Indices::Indices(std::string_view name, const Tensor& vector, Look look)
    : Indices(name, vector, length_of(name, vector), 1, look) {}

// Each deferred check also refuses negative values, so one of its own is needed only without any.
const int64_t* Indices::data() const {
  if (!has_deferred_) defer(kLargestSize - 1, false);
  return data_of<int64_t>(tensor_);
}

const kernels::IndexSummary& Indices::summary() const {
  if (summary_) return *summary_;
  summary_ =
      OPWHEEL_KERNEL(summarize)(data_of<int64_t>(tensor_), count() / row_length_, row_length_);
  if (summary_->lowest < 0) {
    const auto [value, position] = first_outside(INT64_MAX);
    fail(name_, " must not be negative, but holds ", value, " at position ", position);
  }
  if (summary_->highest >= kLargestSize) {
    fail(name_, " holds ", summary_->highest, ", which is too large");
  }
  return *summary_;
}

std::string Indices::position(int64_t flat) const {
  Shape coordinates = tensor_.shape();
  for (size_t d = coordinates.size(); d-- > 0;) {
    flat /= std::exchange(coordinates[d], flat % coordinates[d]);
  }
  coordinates.resize(own_dims_);
  return own_dims_ == 1 ? text(coordinates[0]) : text(coordinates);
}

std::pair<int64_t, std::string> Indices::first_outside(int64_t limit) const {
  const Tensor values = on_host(tensor_);
  const int64_t* first = data_of<int64_t>(values);
  // If another thread has mended the tensor since, this stops at its last element.
  const int64_t* found =
      std::find_if(first, first + count() - 1, [=](int64_t i) { return i < 0 || i > limit; });
  return {*found, position(found - first)};
}

bool Indices::defer(int64_t limit, bool sorted) const {
  if (summary_ || !on_cuda()) return false;
  OPWHEEL_CUDA_KERNEL(indices_fit)(data_of<int64_t>(tensor_), count(), row_length_, limit, sorted);
  has_deferred_ = true;
  is_promised_sorted_ |= sorted;
  return true;
}

void Indices::check_below(int64_t size, std::string_view bound) const {
  if (!defer(size - 1, false)) check_at_most(size - 1, size, bound);
}

void Indices::check_sorted() const {
  if (defer(kLargestSize - 1, true) || is_sorted()) return;
  const Tensor copy = on_host(tensor_);
  const int64_t* values = data_of<int64_t>(copy);
  int64_t i = 1;
  while (i + 1 < count() && (i % row_length_ == 0 || values[i] >= values[i - 1])) ++i;
  fail(name_, " must be sorted, but falls from ", values[i - 1], " to ", values[i], " at position ",
       position(i));
}

void Indices::check_pointers(int64_t size, std::string_view bound) const {
  if (row_length_ == 0) fail(name_, " must not be empty, but has shape ", tensor_.shape());
  if (defer(size, true)) return;
  check_sorted();
  check_at_most(size, size, bound);
}

void Indices::check_at_most(int64_t limit, int64_t size, std::string_view bound) const {
  if (highest() <= limit) return;
  const auto [value, position] = first_outside(limit);
  fail(name_, " holds ", value, " at position ", position, ", but ", bound, " ", size);
}

}  // namespace opwheel::ops
