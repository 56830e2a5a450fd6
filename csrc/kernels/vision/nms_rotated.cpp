#include <cfloat>
#include <vector>

#include "kernels/vision/nms.h"
#include "kernels/vision/nms_tree.h"
#include "kernels/vision/rotated_box.h"

namespace opwheel::kernels {
namespace {

struct RankedBoxes {
  DType dtype;
  double threshold;
  std::vector<RotatedBox> boxes;
};

bool suppresses(const void* context, int64_t better, int64_t worse) {
  const auto& [dtype, threshold, boxes] = *static_cast<const RankedBoxes*>(context);
  if (!may_overlap(boxes[better], boxes[worse])) return false;
  // No IoU is above the ratio of the areas.
  const double ratio =
      boxes[better].width / boxes[worse].width * (boxes[better].height / boxes[worse].height);
  if (threshold > 1e-6 && std::min(ratio, 1 / ratio) < 0.999 * threshold) return false;
  const double overlap = iou(boxes[better], boxes[worse]);
  // Rounded as box_iou_rotated's result is.
  return (dtype == DType::Float32 ? static_cast<float>(overlap) : overlap) > threshold;
}

// An upright box around it, at a quarter of the scale so that nothing overflows.
void write_outer_box(const RotatedBox& box, double* corners) {
  const double cos = std::abs(box.cos), sin = std::abs(box.sin);
  const double width = std::abs(box.width) / 8, height = std::abs(box.height) / 8;
  const double centre[] = {box.cx / 4, box.cy / 4};
  const double half[] = {width * cos + height * sin, width * sin + height * cos};
  for (int axis = 0; axis < 2; ++axis) {
    // Far more than rounding takes from an IoU, and from these corners.
    const double margin = 1e-9 * box.radius + 1e-12 * std::abs(centre[axis]) + 1e3 * DBL_MIN;
    corners[axis] = centre[axis] - (half[axis] + margin);
    corners[2 + axis] = centre[axis] + (half[axis] + margin);
  }
}

// If two boxes have a higher IoU, the sides of their outer boxes have one above this. A strip that
// leaves out the share u of a rectangle's extent leaves out at least u^2 of its area.
double least_iou_of_sides(double threshold) {
  const double left_out = std::sqrt(1 - threshold);
  return 0.99 * (1 - left_out) / (1 + left_out);
}

}  // namespace

void suppress_rotated(const Detections& detections, double iou_threshold, const int64_t* candidates,
                      int64_t count, bool* kept) {
  // Even boxes that lie apart exceed a negative threshold.
  if (iou_threshold < 0) count = std::min<int64_t>(count, 1);
  constexpr size_t kMostInList = 32;
  RankedBoxes ranked{detections.box_dtype, iou_threshold, {}};
  std::vector<int64_t> ids;
  bool needs_tree = false;
  for (int64_t i = 0; i < count; ++i) {
    RotatedBox box;
    visit_wide_floating(detections.box_dtype, [&](auto element) {
      box = RotatedBox(static_cast<const decltype(element)*>(detections.boxes) + 5 * candidates[i]);
    });
    if (std::isnan(box.radius)) {
      kept[candidates[i]] = true;
      continue;
    }
    // The first few that are kept need no tree.
    needs_tree = ids.size() >= kMostInList && count <= kMostPointsInOrder;
    ranked.boxes.push_back(box);
    size_t better = 0;
    while (!needs_tree && better < ids.size() && !suppresses(&ranked, better, ids.size())) ++better;
    if (!needs_tree && better < ids.size()) {
      ranked.boxes.pop_back();
    } else {
      ids.push_back(candidates[i]);
      kept[candidates[i]] = !needs_tree;
    }
  }
  if (!needs_tree) return;
  const int64_t left = ids.size();
  const auto outer = scratch<double>(left, 4);
  for (int64_t i = 0; i < left; ++i) write_outer_box(ranked.boxes[i], &outer[4 * i]);
  suppress_in_tree(
      {DType::Float64, outer.get(), left, least_iou_of_sides(iou_threshold), suppresses, &ranked},
      ids.data(), kept);
}

}  // namespace opwheel::kernels
