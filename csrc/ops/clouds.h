// Checks a batch of point clouds, and gives the kernels' view of it.
#pragma once

#include "kernels/points/clouds.h"
#include "ops/checks.h"

namespace opwheel::ops {

// float64 for float64 and for integers, which it holds exactly. Else float32.
DType coordinate_dtype(const Tensor& points);

// An op's three arguments for one batch. Either `ptr` or `batch` divides the points into clouds,
// and without both they are one cloud.
struct CloudArguments {
  std::string_view name, ptr_name, batch_name;
  const Tensor& points;
  const OptionalTensor &ptr, &batch;
};

class CheckedClouds {
 public:
  CheckedClouds(const CloudArguments& arguments, DType dtype);

  int64_t count() const { return ptr_.size() - 1; }
  // Neither a batch vector nor an empty tensor can show empty clouds at the end, so then this adds
  // them, up to `count`.
  void allow_for(int64_t count);
  void make_unit_vectors();

  kernels::Clouds for_kernel() const {
    return {points_.dtype(), points_.data(), dims_, ptr_.data(), count()};
  }

 private:
  Tensor points_;
  int64_t dims_;
  bool may_grow_;
  std::vector<int64_t> ptr_;
};

}  // namespace opwheel::ops
