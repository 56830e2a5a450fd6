// Greedy non-maximum suppression.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/common/cpu.h"
#include "kernels/common/dtype.h"

namespace opwheel::kernels {

// Both dtypes are float32 or float64.
struct Detections {
  int64_t count;
  DType box_dtype;
  const void* boxes;  // [count, 4]: x1, y1, x2, y2; or if `rotated`, [count, 5]
  DType score_dtype;
  const void* scores;
  const int64_t* classes;  // optional: only boxes of one class suppress each other
  bool rotated;
};

// Only equality matters, so a floating class stands as its bits.
void label_classes(const double* classes, int64_t count, int64_t* labels);

// The boxes that are kept, best first.
std::vector<int64_t> nms(const Detections& detections, double iou_threshold);

namespace cuda {

// Writes them to `kept`, which has room for all boxes, and waits for their count.
int64_t nms(const Detections& detections, double iou_threshold, int64_t* kept);

}  // namespace cuda

// The kept boxes' four coordinates and area lie in separate arrays, in blocks of this many boxes.
constexpr int64_t kKeptBlock = 32;
constexpr int64_t kKeptFields = 5;

// They are filed by the cells of a grid, which has at most one for this many candidates.
constexpr int64_t kCandidatesPerCell = 256;

// A block for each cell to end in, and one that has room for its bounds and its links.
constexpr int64_t workspace_blocks(int64_t count) {
  return count / kKeptBlock + 2 * (count / kCandidatesPerCell + 1) + 1;
}

// Walks `candidates`, best first, and sets kept[i] for each box i that survives. `survivors` is
// further workspace, for `count` numbers, or null if all boxes are ordinary. If it `may_stop`, it
// does so once a tree would be quicker. Gives how many it has walked.
template <Isa>
int64_t suppress_in_grid(const Detections& detections, double iou_threshold,
                         const int64_t* candidates, int64_t count, bool may_stop, void* workspace,
                         int64_t* survivors, bool* kept);

// Walks all candidates.
void suppress_rotated(const Detections& detections, double iou_threshold, const int64_t* candidates,
                      int64_t count, bool* kept);

}  // namespace opwheel::kernels
