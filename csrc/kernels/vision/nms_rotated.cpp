#include <vector>

#include "kernels/vision/nms.h"
#include "kernels/vision/rotated_box.h"

namespace opwheel::kernels {
namespace {

// The circles lie apart from the boxes, since most tests end with them.
struct Circle {
  double cx, cy, radius;
};

template <class T>
void suppress_boxes(const T* rows, double threshold, const int64_t* candidates, int64_t count,
                    bool* kept) {
  std::vector<RotatedBox> boxes;
  std::vector<Circle> circles;
  for (int64_t i = 0; i < count; ++i) {
    const RotatedBox box(rows + 5 * candidates[i]);
    // Even boxes that lie apart exceed a negative threshold.
    bool is_suppressed = threshold < 0 && !boxes.empty();
    for (std::size_t j = 0; j < circles.size() && !is_suppressed; ++j) {
      const Circle& circle = circles[j];
      if (!may_overlap(circle.cx - box.cx, circle.cy - box.cy, circle.radius + box.radius))
        continue;
      // Rounded as box_iou_rotated's result is.
      is_suppressed = static_cast<T>(iou(boxes[j], box)) > threshold;
    }
    if (is_suppressed) continue;
    kept[candidates[i]] = true;
    boxes.push_back(box);
    circles.push_back({box.cx, box.cy, box.radius});
  }
}

}  // namespace

void suppress_rotated(const Detections& detections, double iou_threshold, const int64_t* candidates,
                      int64_t count, void*, int64_t*, bool* kept) {
  visit_wide_floating(detections.box_dtype, [&](auto element) {
    suppress_boxes(static_cast<const decltype(element)*>(detections.boxes), iou_threshold,
                   candidates, count, kept);
  });
}

}  // namespace opwheel::kernels
