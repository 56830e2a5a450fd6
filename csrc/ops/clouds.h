// Checks a batch of point clouds, and gives the kernels' view of it.
#pragma once

#include "kernels/points/clouds.h"
#include "kernels/points/magnitudes.h"
#include "ops/checks.h"
#include "ops/tensors.h"

namespace opwheel::ops {

// float64 for float64 and for integers. Else float32.
DType coordinate_dtype(const Tensor& points);

// What squared distances are worked out in. See Note [Extreme points].
enum class Arithmetic { Float32, Float64, Extreme };

// An op's three arguments for one batch. Either `ptr` or `batch` divides the points into clouds,
// and without both they are one cloud.
struct CloudArguments {
  std::string_view name, ptr_name, batch_name;
  const Tensor& points;
  const OptionalTensor &ptr, &batch;
};

// A cloud's label is its value in `batch`, or its position in `ptr`. Labels that a batch skips get
// no cloud, so their values cost nothing.
class CheckedClouds {
 public:
  CheckedClouds(const CloudArguments& arguments, DType dtype);

  int64_t label(int64_t cloud) const { return labels_[cloud]; }
  // How many clouds the caller sees: one more than the highest label.
  uint64_t span() const { return labels_.empty() ? 0 : static_cast<uint64_t>(labels_.back()) + 1; }
  // Neither a batch vector nor an empty tensor can show empty clouds at the end.
  bool can_span(uint64_t count) const { return count == span() || (may_grow_ && count > span()); }
  // Gives each an empty cloud for the labels that only the other has.
  void align_with(CheckedClouds& other);

  bool holds_integers() const { return is_integral(given_.dtype()); }
  // The cheapest that is right for distances from these points to those.
  Arithmetic arithmetic_with(const CheckedClouds& other) const;
  // Extreme points move to the CPU.
  void convert_for(Arithmetic arithmetic);
  void make_unit_vectors();

  kernels::Clouds for_kernel() const {
    return {points_.dtype(),
            points_.data(),
            dims_,
            ptr_.data(),
            static_cast<int64_t>(labels_.size()),
            is_extreme_,
            magnitudes_.largest};
  }

 private:
  template <class T>
  void read_batch(std::string_view name, const T* batch, int64_t rows);
  void spread_over(const std::vector<int64_t>& labels);

  Tensor given_, points_;
  kernels::Magnitudes magnitudes_;
  int64_t dims_;
  bool may_grow_, is_extreme_ = false;
  std::vector<int64_t> labels_, ptr_;
};

// Runs `body` on the device that has the points, and gives its result on the op's own.
template <class Body>
Tensor beside_points(const kernels::Clouds& clouds, const Body& body) {
  if (!clouds.is_extreme || !on_cuda()) return body();
  const Tensor on_cpu = [&] {
    const DeviceScope cpu(Device{});
    return body();
  }();
  Tensor result = allocate(on_cpu.shape(), on_cpu.dtype());
  result.copy_from(on_cpu);
  return result;
}

}  // namespace opwheel::ops
