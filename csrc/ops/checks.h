// Input checks. Each takes the argument's name, for the error.
#pragma once

#include "binding/tensor.h"
#include "binding/text.h"
#include "kernels/common/indices.h"

namespace opwheel::ops {

// Our ops call it `initial`; opwheel.ops and the upstream names call it `out`.
constexpr std::string_view kInitial = "out (initial)";

// Dense, with all its memory, and on a device that this library has kernels for.
void check_usable(std::string_view name, const Tensor& tensor);
// That, and its address is real. A compiler's fake tensor, which an alias may see, has none.
void check_readable(std::string_view name, const Tensor& tensor);
void check_same_device(std::string_view name, const Tensor& tensor, std::string_view other_name,
                       const Tensor& other);
void check_floating(std::string_view name, const Tensor& tensor);
// Floating, integer or bool.
void check_real(std::string_view name, const Tensor& tensor);
// Each of those two, or complex64 or complex128.
void check_floating_or_complex(std::string_view name, const Tensor& tensor);
void check_numbers(std::string_view name, const Tensor& tensor);
void check_dtype(std::string_view name, const Tensor& tensor, DType dtype);
void check_rank(std::string_view name, const Tensor& tensor, int64_t rank);
void check_rank_at_least(std::string_view name, const Tensor& tensor, int64_t rank);
void check_shape(std::string_view name, const Tensor& tensor, const Shape& shape);
void check_size(std::string_view name, int64_t size);
void check_between(std::string_view name, int64_t value, int64_t lowest, int64_t highest);
// For a contiguous float32 or float64 tensor. Positions count along its first dimension.
void check_finite(std::string_view name, const Tensor& tensor);

void check_index_dtype(std::string_view name, const Tensor& tensor);
// An int32 or int64 tensor as contiguous int64, with no check on its values.
Tensor as_int64(std::string_view name, const Tensor& tensor);

// A backward op's `out_grad`, contiguous and widened.
Tensor checked_grad(const Tensor& out_grad, const Shape& shape, DType dtype);

// The value of a random op's seed.
uint64_t checked_seed(const Tensor& seed, std::string_view name = "seed");

// Gives `dim` counted from the front.
int64_t checked_dim(int64_t dim, std::string_view name, const Tensor& tensor);

// An int32 or int64 tensor as contiguous int64, with checks on its values. "Sorted" means within
// each run of `row_length` elements. Where checks are deferred, only highest() waits for the
// device.
class Indices {
 public:
  // A kernel that checks the values itself may have them unseen.
  enum class Look { AtOnce, AtFirstCheck };

  // Errors give positions in the first `own_dims` dimensions; any others come from broadcasting.
  Indices(std::string_view name, const Tensor& tensor, int64_t row_length, int64_t own_dims,
          Look look = Look::AtOnce);
  // For a tensor that must have one dimension.
  Indices(std::string_view name, const Tensor& vector, Look look = Look::AtOnce);

  const int64_t* data() const;
  int64_t count() const { return tensor_.numel(); }
  const Tensor& tensor() const { return tensor_; }
  // False may also mean that nobody has looked.
  bool is_sorted() const { return summary_ ? summary_->sorted : is_promised_sorted_; }
  // For pointers: no run is longer.
  int64_t longest_run() const { return summary_ ? summary_->longest_step : INT64_MAX; }
  // -1 if there is none.
  int64_t highest() const { return count() ? summary().highest : -1; }

  // `bound` says where the size comes from, as in "dim_size is".
  void check_below(int64_t size, std::string_view bound) const;
  void check_sorted() const;
  // Rising offsets into `size` elements.
  void check_pointers(int64_t size, std::string_view bound) const;

 private:
  const kernels::IndexSummary& summary() const;
  std::string position(int64_t flat) const;
  // The first value that is not in [0, limit], and its position.
  std::pair<int64_t, std::string> first_outside(int64_t limit) const;
  // Leaves a check to the device, unless the summary is at hand.
  bool defer(int64_t limit, bool sorted) const;
  void check_at_most(int64_t limit, int64_t size, std::string_view bound) const;

  std::string_view name_;
  Tensor tensor_;
  int64_t row_length_, own_dims_;
  mutable std::optional<kernels::IndexSummary> summary_;
  mutable bool has_deferred_ = false, is_promised_sorted_ = false;
};

}  // namespace opwheel::ops
