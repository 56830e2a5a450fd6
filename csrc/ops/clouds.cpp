#include "ops/clouds.h"

#include "kernels/points/neighbors.h"
#include "ops/tensors.h"

namespace opwheel::ops {
namespace {

// The pointers decide the size of a result, so the host needs them on any device.
std::vector<int64_t> read_pointers(const Tensor& ptr) {
  const Tensor values = on_host(ptr);
  return {data_of<int64_t>(values), data_of<int64_t>(values) + values.numel()};
}

}  // namespace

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
    ptr_ = read_pointers(pointers.tensor());
  } else if (batch) {
    // Upstream takes any dtype, and torch.zeros(n) is a common batch.
    check_real(batch_name, *batch);
    if (is_floating(batch->dtype())) check_finite(batch_name, dense(*batch, DType::Float64));
    const Indices cloud_of(batch_name, dense(*batch, DType::Int64));
    check_shape(batch_name, *batch, {rows});
    cloud_of.check_sorted();
    const int64_t clouds = cloud_of.highest() + 1;
    const Tensor pointers = allocate({clouds + 1}, DType::Int64);
    OPWHEEL_KERNEL(pointers_from_sorted)(cloud_of.data(), rows, clouds, data_of<int64_t>(pointers));
    ptr_ = read_pointers(pointers);
  } else {
    ptr_ = {0, rows};
  }
}

void CheckedClouds::allow_for(int64_t count) {
  if (may_grow_ && count > this->count()) ptr_.resize(count + 1, ptr_.back());
}

void CheckedClouds::make_unit_vectors() {
  const Tensor units = allocate({points_.size(0), dims_ + 1}, points_.dtype());
  OPWHEEL_KERNEL(unit_vectors)(points_.dtype(), points_.size(0), dims_, points_.data(),
                               units.data());
  points_ = units;
  ++dims_;
}

}  // namespace opwheel::ops
