// ms_deform_attn.
#include "kernels/vision/deform_attention.h"

#include "ops/checks.h"
#include "ops/table_lines.h"
#include "ops/tensors.h"

namespace opwheel::ops {
namespace {

class CheckedLevels {
 public:
  CheckedLevels(const Tensor& shapes, const Tensor& starts, int64_t count, int64_t pixels)
      : shapes_(as_int64("spatial_shapes", shapes)),
        starts_(as_int64("level_start_index", starts)) {
    check_shape("spatial_shapes", shapes, {count, 2});
    check_shape("level_start_index", starts, {count});
    check_between("the count of pixels in value", pixels, 0, kernels::kMostAttendedPixels);
    if (OPWHEEL_KERNEL(levels_fit)(for_kernel(), pixels)) return;
    const Tensor own_shapes = on_host(shapes_), own_starts = on_host(starts_);
    const kernels::Levels levels{count, data_of<int64_t>(own_shapes), data_of<int64_t>(own_starts)};
    for (int64_t i = 0; i < count; ++i) {
      if (kernels::level_fits(levels, i, pixels)) continue;
      fail("spatial_shapes[", i, "] is ", Shape{levels.shapes[2 * i], levels.shapes[2 * i + 1]},
           " and level_start_index[", i, "] is ", levels.starts[i], ", which does not fit the ",
           pixels, " pixels of value");
    }
  }

  kernels::Levels for_kernel() const {
    return {starts_.size(0), data_of<int64_t>(shapes_), data_of<int64_t>(starts_)};
  }

 private:
  Tensor shapes_, starts_;
};

// Gives the shape of the weights.
Shape checked_shapes(const Tensor& value, const Tensor& locations, const Tensor& weights) {
  check_floating("value", value);
  check_floating("sampling_locations", locations);
  check_floating("attention_weights", weights);
  check_rank("value", value, 4);
  check_rank("sampling_locations", locations, 6);
  Shape shape = {value.size(0),     locations.size(1), value.size(2),
                 locations.size(3), locations.size(4), 2};
  check_shape("sampling_locations", locations, shape);
  shape.pop_back();
  check_shape("attention_weights", weights, shape);
  return shape;
}

// A kernel's problem, and the tensors that it points into.
struct Prepared {
  Prepared(const Tensor& value, const Tensor& shapes, const Tensor& starts, const Tensor& locations,
           const Tensor& weights)
      : samples(checked_shapes(value, locations, weights)),
        levels(shapes, starts, samples[3], value.size(1)),
        value(dense(value, wide(value.dtype()))),
        locations(dense(locations, dtype())),
        weights(dense(weights, dtype())) {}

  DType dtype() const { return value.dtype(); }
  Shape out_shape() const { return {samples[0], samples[1], product(value.shape(), 2, 4)}; }
  bool has_terms() const { return weights.numel() > 0 && value.size(3) > 0; }

  kernels::DeformAttention problem() const {
    return {dtype(),       value.size(0),    value.size(1), value.size(2),
            value.size(3), samples[1],       samples[4],    levels.for_kernel(),
            value.data(),  locations.data(), weights.data()};
  }

  Shape samples;
  CheckedLevels levels;
  Tensor value, locations, weights;
};

Tensor ms_deform_attn(const Tensor& value, const Tensor& spatial_shapes,
                      const Tensor& level_start_index, const Tensor& sampling_locations,
                      const Tensor& attention_weights) {
  const Prepared call(value, spatial_shapes, level_start_index, sampling_locations,
                      attention_weights);
  const Tensor out = allocate(call.out_shape(), call.dtype());
  if (call.has_terms()) {
    OPWHEEL_KERNEL(deform_attention)(call.problem(), out.data());
  } else {
    clear(out);
  }
  return dense(out, value.dtype());
}

std::tuple<Tensor, Tensor, Tensor> ms_deform_attn_backward(const Tensor& out_grad,
                                                           const Tensor& value,
                                                           const Tensor& spatial_shapes,
                                                           const Tensor& level_start_index,
                                                           const Tensor& sampling_locations,
                                                           const Tensor& attention_weights) {
  const Prepared call(value, spatial_shapes, level_start_index, sampling_locations,
                      attention_weights);
  const Tensor grad = checked_grad(out_grad, call.out_shape(), value.dtype());
  const Tensor of_value = allocate(value.shape(), call.dtype()),
               of_locations = allocate(sampling_locations.shape(), call.dtype()),
               of_weights = allocate(attention_weights.shape(), call.dtype());
  if (call.has_terms()) {
    OPWHEEL_KERNEL(deform_attention_backward)(
        call.problem(), grad.data(), {of_value.data(), of_locations.data(), of_weights.data()});
  } else {
    for (const Tensor& each : {of_value, of_locations, of_weights}) clear(each);
  }
  return {dense(of_value, value.dtype()), dense(of_locations, sampling_locations.dtype()),
          dense(of_weights, attention_weights.dtype())};
}

#define ARGUMENTS                                                                              \
  "Tensor value, Tensor spatial_shapes, Tensor level_start_index, Tensor sampling_locations, " \
  "Tensor attention_weights)"

constexpr void add_ops(TableLines& table) {
  table
      .op<ms_deform_attn>("opwheel::ms_deform_attn(" ARGUMENTS " -> Tensor",
                          {{"value, sampling_locations, attention_weights",
                            "_ms_deform_attn_backward(grad, value, spatial_shapes, "
                            "level_start_index, sampling_locations, attention_weights)"}})
      .gives("output",
             "Multi-scale deformable attention, [N, Q, heads * D]: weighted sums of bilinear "
             "samples of value [N, S, heads, D], at locations [N, Q, heads, levels, points, 2].");
  table.op<ms_deform_attn_backward>(
      "opwheel::_ms_deform_attn_backward(Tensor out_grad, " ARGUMENTS
      " -> (Tensor, Tensor, Tensor)",
      {{"out_grad, value, sampling_locations, attention_weights", "unsupported"}});
}

}  // namespace

extern constexpr OpFile deform_attention_ops = op_file<add_ops>;

}  // namespace opwheel::ops
