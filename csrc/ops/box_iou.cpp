// box_iou and box_iou_rotated.
#include "kernels/vision/box_iou.h"

#include "ops/checks.h"
#include "ops/table_lines.h"
#include "ops/tensors.h"

namespace opwheel::ops {
namespace {

class CheckedPairs {
 public:
  CheckedPairs(const Tensor& boxes1, const Tensor& boxes2, bool rotated)
      : rotated_(rotated), boxes1_(boxes1), boxes2_(boxes2) {
    check_real("boxes1", boxes1);
    check_real("boxes2", boxes2);
    check_rank_at_least("boxes1", boxes1, 2);
    const int64_t rank = boxes1.dim();
    check_shape("boxes1", boxes1, with_size(boxes1.shape(), rank - 1, rotated ? 5 : 4));
    check_rank("boxes2", boxes2, rank);
    check_shape("boxes2", boxes2, with_size(boxes1.shape(), rank - 2, boxes2.size(-2)));
    const auto is_either = [&](const auto& test) {
      return test(boxes1.dtype()) || test(boxes2.dtype());
    };
    iou_dtype_ = is_either([](DType each) { return each == DType::Float64; }) ? DType::Float64
                                                                              : DType::Float32;
    const auto integers_of = [](const Tensor& boxes) {
      return boxes.dtype() == DType::Int64 ? OptionalTensor(dense(boxes)) : std::nullopt;
    };
    integers1_ = integers_of(boxes1);
    integers2_ = integers_of(boxes2);
    // float32 would round large integers before they are subtracted.
    boxes1_ = dense(boxes1, is_either(is_integral) ? DType::Float64 : iou_dtype_);
    boxes2_ = dense(boxes2, dtype());
  }

  DType dtype() const { return boxes1_.dtype(); }
  DType iou_dtype() const { return iou_dtype_; }
  Shape iou_shape() const {
    return with_size(boxes1_.shape(), boxes1_.dim() - 1, boxes2_.size(-2));
  }

  kernels::BoxPairs for_kernel() const {
    return {dtype(),
            rotated_,
            product(boxes1_.shape(), 0, boxes1_.dim() - 2),
            boxes1_.size(-2),
            boxes2_.size(-2),
            {boxes1_.data(), data_or_null<int64_t>(integers1_)},
            {boxes2_.data(), data_or_null<int64_t>(integers2_)}};
  }

 private:
  bool rotated_;
  DType iou_dtype_;
  Tensor boxes1_, boxes2_;
  OptionalTensor integers1_, integers2_;
};

template <bool Rotated>
Tensor box_iou(const Tensor& boxes1, const Tensor& boxes2) {
  const CheckedPairs pairs(boxes1, boxes2, Rotated);
  const Tensor ious = allocate(pairs.iou_shape(), pairs.dtype());
  OPWHEEL_KERNEL(box_iou)(pairs.for_kernel(), ious.data());
  return dense(ious, pairs.iou_dtype());
}

template <bool Rotated>
std::tuple<Tensor, Tensor> box_iou_backward(const Tensor& out_grad, const Tensor& boxes1,
                                            const Tensor& boxes2) {
  const CheckedPairs pairs(boxes1, boxes2, Rotated);
  check_floating("out_grad", out_grad);
  check_shape("out_grad", out_grad, pairs.iou_shape());
  const Tensor grad1 = allocate(boxes1.shape(), pairs.dtype()),
               grad2 = allocate(boxes2.shape(), pairs.dtype());
  OPWHEEL_KERNEL(box_iou_backward)(pairs.for_kernel(), dense(out_grad, pairs.dtype()).data(),
                                   grad1.data(), grad2.data());
  // Integer boxes have no gradient, so theirs need not be converted.
  const auto like = [](const Tensor& grad, const Tensor& boxes) {
    return is_floating(boxes.dtype()) ? dense(grad, boxes.dtype()) : grad;
  };
  return {like(grad1, boxes1), like(grad2, boxes2)};
}

// These tell the two kinds of boxes apart by their count of fields.
constexpr const char* kTangent =
    "python.iou_tangent(boxes1, boxes2, boxes1.tangent, boxes2.tangent)";
constexpr const char* kTangentOfGradients =
    "python.iou_curvature(out_grad, boxes1, boxes2, boxes1.tangent, boxes2.tangent)";
constexpr GradientText kOutGradAgain = {"out_grad",
                                        "python.iou_tangent(boxes1, boxes2, grad0, grad1)"};
constexpr GradientText kBoxesAgain = {
    "boxes1, boxes2", "python.iou_curvature(out_grad, boxes1, boxes2, grad0, grad1)"};

constexpr void add_ops(TableLines& table) {
  table
      .op<box_iou<false>>("opwheel::box_iou(Tensor boxes1, Tensor boxes2) -> Tensor",
                          {{"boxes1, boxes2", "_box_iou_backward(grad, boxes1, boxes2)"}})
      .tangent("boxes1, boxes2", kTangent)
      .gives("iou", "The IoU [N, M] of boxes [N, 4] and [M, 4], each x1, y1, x2, y2.");
  table
      .op<box_iou<true>>("opwheel::box_iou_rotated(Tensor boxes1, Tensor boxes2) -> Tensor",
                         {{"boxes1, boxes2", "_box_iou_rotated_backward(grad, boxes1, boxes2)"}})
      .tangent("boxes1, boxes2", kTangent)
      .gives("iou",
             "The IoU [N, M] of boxes [N, 5] and [M, 5], each cx, cy, width, height, degrees.");
  table
      .op<box_iou_backward<false>>(
          "opwheel::_box_iou_backward(Tensor out_grad, Tensor boxes1, Tensor boxes2)"
          " -> (Tensor, Tensor)",
          {kOutGradAgain, kBoxesAgain})
      .linear_in("out_grad")
      .tangent("boxes1, boxes2", kTangentOfGradients);
  table
      .op<box_iou_backward<true>>(
          "opwheel::_box_iou_rotated_backward(Tensor out_grad, Tensor boxes1, Tensor boxes2)"
          " -> (Tensor, Tensor)",
          {kOutGradAgain, kBoxesAgain})
      .linear_in("out_grad")
      .tangent("boxes1, boxes2", kTangentOfGradients);

  table.aliases({"torchvision::box_iou_rotated(Tensor boxes1, Tensor boxes2) -> Tensor",
                 "detectron2::box_iou_rotated(Tensor boxes1, Tensor boxes2) -> Tensor"},
                "box_iou_rotated(boxes1, boxes2)");
}

}  // namespace

extern constexpr OpFile box_iou_ops = op_file<add_ops>;

}  // namespace opwheel::ops
