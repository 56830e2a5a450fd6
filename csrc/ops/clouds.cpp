#include "ops/clouds.h"

#include "kernels/points/neighbors.h"
#include "ops/tensors.h"

namespace opwheel::ops {

DType coordinate_dtype(const Tensor& points) {
  return is_floating(points.dtype()) ? wide(points.dtype()) : DType::Float64;
}

CheckedClouds::CheckedClouds(const CloudArguments& arguments, DType dtype)
    : points_(arguments.points) {
  const auto& [name, ptr_name, batch_name, points, ptr, batch] = arguments;
  check_real(name, points);
  check_rank_at_least(name, points, 1);
  points_ = dense(points, dtype);
  check_finite(name, points_);
  dims_ = product(points.shape(), 1, points.dim());

  const int64_t rows = points.size(0);
  if (ptr && batch) fail("give ", ptr_name, " or ", batch_name, ", not both");
  may_grow_ = !ptr && (batch || rows == 0);
  if (ptr) {
    const Indices pointers(ptr_name, *ptr);
    pointers.check_pointers(rows, text("the count of points in ", name, " is"));
    ptr_.assign(pointers.data(), pointers.data() + pointers.count());
  } else if (batch) {
    // Upstream takes any dtype, and torch.zeros(n) is a common batch.
    check_real(batch_name, *batch);
    if (is_floating(batch->dtype())) check_finite(batch_name, dense(*batch, DType::Float64));
    const Indices cloud_of(batch_name, dense(*batch, DType::Int64));
    check_shape(batch_name, *batch, {rows});
    cloud_of.check_sorted();
    ptr_.resize(cloud_of.highest() + 2);
    kernels::pointers_from_sorted(cloud_of.data(), rows, count(), ptr_.data());
  } else {
    ptr_ = {0, rows};
  }
}

void CheckedClouds::allow_for(int64_t count) {
  if (may_grow_ && count > this->count()) ptr_.resize(count + 1, ptr_.back());
}

void CheckedClouds::make_unit_vectors() {
  const Tensor units = allocate({points_.size(0), dims_ + 1}, points_.dtype());
  kernels::unit_vectors(points_.dtype(), points_.size(0), dims_++, points_.data(), units.data());
  points_ = units;
}

}  // namespace opwheel::ops
