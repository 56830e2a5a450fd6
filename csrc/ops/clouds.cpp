#include "ops/clouds.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>

#include "kernels/points/neighbors.h"

namespace opwheel::ops {
namespace {

// Over more, a float32 sum may be off by more than 1e-5.
constexpr int64_t kMostDimsInFloat32 = 1024;

// The pointers decide the size of a result, so the host needs them on any device.
std::vector<int64_t> read_pointers(const Tensor& ptr) {
  const Tensor values = on_host(ptr);
  return {data_of<int64_t>(values), data_of<int64_t>(values) + values.numel()};
}

kernels::Magnitudes measured(const Tensor& points) {
  return OPWHEEL_KERNEL(magnitudes_of)(points.dtype(), points.data(), points.numel());
}

bool records_graph() { return on_cuda() && cuda_call().records_graph; }

kernels::Magnitudes checked_magnitudes(std::string_view name, const Tensor& points, DType given) {
  // A CUDA graph cannot look at values, so it allows for all that a narrow dtype can hold.
  if (records_graph() && size_of(given) <= (is_floating(given) ? 4 : 2)) {
    check_finite(name, points);
    const bool is_small = given == DType::Float16 || is_integral(given);
    return is_small ? kernels::Magnitudes{0x1p-24, 0x1p16} : kernels::Magnitudes{0x1p-149, 0x1p128};
  }
  const kernels::Magnitudes found = measured(points);
  if (!std::isfinite(found.largest)) check_finite(name, points);
  return found;
}

}  // namespace

DType coordinate_dtype(const Tensor& points) {
  return is_floating(points.dtype()) ? wide(points.dtype()) : DType::Float64;
}

CheckedClouds::CheckedClouds(const CloudArguments& arguments, DType dtype)
    : given_(arguments.points), points_(arguments.points) {
  const auto& [name, ptr_name, batch_name, points, ptr, batch] = arguments;
  check_real(name, points);
  check_rank_at_least(name, points, 1);
  points_ = dense(points, dtype);
  magnitudes_ = checked_magnitudes(name, points_, points.dtype());
  dims_ = product(points.shape(), 1, points.dim());

  const int64_t rows = points.size(0);
  if (ptr && batch) fail("give ", ptr_name, " or ", batch_name, ", not both");
  may_grow_ = !ptr && (batch || rows == 0);
  if (batch) {
    // Upstream takes any dtype, and torch.zeros(n) is a common batch.
    check_real(batch_name, *batch);
    check_rank(batch_name, *batch, 1);
    check_shape(batch_name, *batch, {rows});
    if (is_floating(batch->dtype())) {
      read_batch(batch_name, data_of<double>(dense(on_host(*batch), DType::Float64)), rows);
    } else {
      read_batch(batch_name, data_of<int64_t>(dense(on_host(*batch), DType::Int64)), rows);
    }
    return;
  }
  if (ptr) {
    const Indices pointers(ptr_name, *ptr);
    pointers.check_pointers(rows, text("the count of points in ", name, " is"));
    ptr_ = read_pointers(pointers.tensor());
  } else {
    ptr_ = {0, rows};
  }
  labels_.resize(ptr_.size() - 1);
  std::iota(labels_.begin(), labels_.end(), 0);
}

template <class T>
void CheckedClouds::read_batch(std::string_view name, const T* batch, int64_t rows) {
  T last = 0;
  for (int64_t row = 0; row < rows; ++row) {
    const T value = batch[row];
    if (value == last && row > 0) continue;
    if (value < 0) fail(name, " must not be negative, but holds ", value, " at position ", row);
    if constexpr (std::is_floating_point_v<T>) {
      if (!(value < 0x1p63 && value == std::floor(value))) {
        fail(name, " must hold whole numbers that fit int64, but holds ", value, " at position ",
             row);
      }
    }
    if (value < last) {
      fail(name, " must be sorted, but falls from ", last, " to ", value, " at position ", row);
    }
    last = value;
    labels_.push_back(static_cast<int64_t>(value));
    ptr_.push_back(row);
  }
  ptr_.push_back(rows);
}

void CheckedClouds::align_with(CheckedClouds& other) {
  if (labels_ == other.labels_) return;
  std::vector<int64_t> all;
  std::set_union(labels_.begin(), labels_.end(), other.labels_.begin(), other.labels_.end(),
                 std::back_inserter(all));
  spread_over(all);
  other.spread_over(all);
}

void CheckedClouds::spread_over(const std::vector<int64_t>& labels) {
  std::vector<int64_t> ptr{ptr_[0]};
  size_t own = 0;
  for (const int64_t label : labels) {
    own += own < labels_.size() && labels_[own] == label;
    ptr.push_back(ptr_[own]);
  }
  labels_ = labels;
  ptr_ = std::move(ptr);
}

Arithmetic CheckedClouds::arithmetic_with(const CheckedClouds& other) const {
  const int64_t dims = std::max(dims_, other.dims_);
  const double smallest = std::min(magnitudes_.smallest, other.magnitudes_.smallest);
  const double widest_gap = 2 * std::max(magnitudes_.largest, other.magnitudes_.largest);
  const double furthest = widest_gap * widest_gap * dims;
  // No gap is below the last place of the smallest coordinate, whose square must be normal.
  if (points_.dtype() == DType::Float32 && dims <= kMostDimsInFloat32 && smallest >= 0x1p-40 &&
      furthest < 0x1p127)
    return Arithmetic::Float32;
  const double limit = holds_integers() || other.holds_integers() ? 0x1p53 : 0x1p1023;
  return smallest >= 0x1p-459 && furthest < limit ? Arithmetic::Float64 : Arithmetic::Extreme;
}

void CheckedClouds::convert_for(Arithmetic arithmetic) {
  if (arithmetic == Arithmetic::Float64) points_ = dense(points_, DType::Float64);
  if (arithmetic != Arithmetic::Extreme) return;
  points_ = dense(on_host(given_), holds_integers() ? DType::Int64 : DType::Float64);
  is_extreme_ = true;
}

void CheckedClouds::make_unit_vectors() {
  const Tensor units = allocate({points_.size(0), dims_ + 1}, points_.dtype());
  OPWHEEL_KERNEL(unit_vectors)(points_.dtype(), points_.size(0), dims_, points_.data(),
                               units.data());
  given_ = points_ = units;
  ++dims_;
  if (!records_graph()) magnitudes_ = measured(units);
}

}  // namespace opwheel::ops
