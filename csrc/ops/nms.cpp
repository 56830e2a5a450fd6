// nms, batched_nms and nms_rotated.
#include "kernels/vision/nms.h"

#include <algorithm>
#include <cmath>

#include "ops/checks.h"
#include "ops/table_lines.h"
#include "ops/tensors.h"

namespace opwheel::ops {
namespace {

Tensor class_labels(const Tensor& idxs) {
  if (is_integral(idxs.dtype())) return dense(idxs, DType::Int64);
  const Tensor values = dense(idxs, DType::Float64);
  const Tensor labels = allocate(idxs.shape(), DType::Int64);
  OPWHEEL_KERNEL(label_classes)(data_of<double>(values), values.numel(), data_of<int64_t>(labels));
  return labels;
}

Tensor kept_on_cpu(const kernels::Detections& detections, double iou_threshold) {
  const std::vector<int64_t> kept = kernels::nms(detections, iou_threshold);
  const Tensor out = allocate({static_cast<int64_t>(kept.size())}, DType::Int64);
  std::copy(kept.begin(), kept.end(), data_of<int64_t>(out));
  return out;
}

Tensor kept_on_cuda(const kernels::Detections& detections, double iou_threshold) {
  const Tensor room = allocate({detections.count}, DType::Int64);
  const int64_t count = OPWHEEL_CUDA_KERNEL(nms)(detections, iou_threshold, data_of<int64_t>(room));
  if (count == detections.count) return room;
  // A view would hold on to the memory of all boxes.
  const Tensor out = allocate({count}, DType::Int64);
  out.copy_from(room.view({count}, {1}));
  return out;
}

Tensor suppress(const Tensor& boxes, const Tensor& scores, const OptionalTensor& idxs,
                double iou_threshold, bool rotated = false) {
  check_floating("boxes", boxes);
  // An empty list of boxes makes a tensor of shape [0].
  if (boxes.shape() != Shape{0}) {
    check_rank("boxes", boxes, 2);
    check_shape("boxes", boxes, {boxes.size(0), rotated ? 5 : 4});
  }
  const int64_t count = boxes.size(0);
  check_floating("scores", scores);
  check_shape("scores", scores, {count});
  if (idxs) {
    check_real("idxs", *idxs);
    check_shape("idxs", *idxs, {count});
  }

  const Tensor corners = dense(boxes, wide(boxes.dtype()));
  const Tensor ranks = dense(scores, wide(scores.dtype()));
  const OptionalTensor labels = idxs ? OptionalTensor(class_labels(*idxs)) : std::nullopt;
  const auto find_kept = on_cuda() ? kept_on_cuda : kept_on_cpu;
  return find_kept({count, corners.dtype(), corners.data(), ranks.dtype(), ranks.data(),
                    data_or_null<int64_t>(labels), rotated},
                   iou_threshold);
}

Tensor nms(const Tensor& boxes, const Tensor& scores, double iou_threshold) {
  return suppress(boxes, scores, std::nullopt, iou_threshold);
}

Tensor batched_nms(const Tensor& boxes, const Tensor& scores, const Tensor& idxs,
                   double iou_threshold) {
  return suppress(boxes, scores, idxs, iou_threshold);
}

Tensor nms_rotated(const Tensor& boxes, const Tensor& scores, double iou_threshold) {
  return suppress(boxes, scores, std::nullopt, iou_threshold, true);
}

// On a CPU, but not on CUDA, detectron2 suppresses at the threshold too.
Tensor nms_rotated_as_detectron2(const Tensor& boxes, const Tensor& scores, double iou_threshold) {
  const double just_below = std::nextafter(iou_threshold, -HUGE_VAL);
  return nms_rotated(boxes, scores, on_cuda() ? iou_threshold : just_below);
}

constexpr void add_ops(TableLines& table) {
  table.op<nms>("opwheel::nms(Tensor boxes, Tensor scores, float iou_threshold) -> Tensor")
      .gives("kept",
             "The positions of the boxes [N, 4] that no better kept box overlaps by more than the "
             "threshold, best first. A box is x1, y1, x2, y2.");
  table
      .op<batched_nms>(
          "opwheel::batched_nms(Tensor boxes, Tensor scores, Tensor idxs, float iou_threshold)"
          " -> Tensor")
      .gives("kept", "nms in which only boxes with equal idxs [N] suppress each other.");
  table
      .op<nms_rotated>(
          "opwheel::nms_rotated(Tensor boxes, Tensor scores, float iou_threshold) -> Tensor")
      .gives("kept", "nms for boxes [N, 5], each cx, cy, width, height, degrees.");
  table.op<nms_rotated_as_detectron2>(
      "opwheel::_nms_rotated_as_detectron2(Tensor boxes, Tensor scores, float iou_threshold)"
      " -> Tensor");

  table.alias("detectron2::nms_rotated(Tensor dets, Tensor scores, float iou_threshold) -> Tensor",
              "_nms_rotated_as_detectron2(dets, scores, iou_threshold)");
  table.alias("torchvision::nms(Tensor dets, Tensor scores, float iou_threshold) -> Tensor",
              "nms(dets, scores, iou_threshold)");
}

}  // namespace

extern constexpr OpFile nms_ops = op_file<add_ops>;

}  // namespace opwheel::ops
