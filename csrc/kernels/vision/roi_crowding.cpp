#include "kernels/vision/roi_crowding.h"

#include <algorithm>
#include <atomic>
#include <vector>

#include "kernels/common/parallel.h"
#include "kernels/common/simd.h"

namespace opwheel::kernels {
namespace {

constexpr int kTogether = kLanes<int16_t>;
using Counts = Vec<int16_t, kTogether>;

// Rows that lie this far apart share their counts, which bounds the memory and can only overstate.
constexpr int64_t kCountedRows = 256;

bool is_crowded_by_rotated(const Pooling& problem, TapLists lists, const RoiTask& task) {
  std::vector<int16_t> counts(problem.height * problem.width);
  const auto* taps = static_cast<const Tap<float>*>(lists.taps);
  for (int64_t i = 0; i < task.roi_count; ++i) {
    const int64_t* starts = lists.starts + task.rois[i] * lists.lists_per_roi;
    for (int64_t tap = starts[lists.row_lists]; tap < starts[lists.lists_per_roi]; ++tap) {
      if (++counts[taps[tap].pixels] > kMostFloatTerms) return true;
    }
  }
  return false;
}

bool is_crowded(const Pooling& problem, TapLists lists, const RoiTask& task) {
  static_assert((kMostFloatTerms & (kMostFloatTerms + 1)) == 0, "counts are combined by `or`");
  if (problem.binning == Binning::Rotated) return is_crowded_by_rotated(problem, lists, task);
  if (task.roi_count * problem.bins() <= kMostFloatTerms) return false;
  const int64_t counted = std::min(problem.height, kCountedRows) * problem.width;
  std::vector<int16_t> counts(counted + kTogether), in_row(problem.width + kTogether);
  const auto* taps = static_cast<const Tap<float>*>(lists.taps);
  for (int64_t i = 0; i < task.roi_count; ++i) {
    const int64_t* starts = lists.starts + task.rois[i] * lists.lists_per_roi;
    const TapRange<float> rows{taps + starts[0], taps + starts[lists.row_lists]};
    const TapRange<float> columns{rows.last, taps + starts[lists.lists_per_roi]};
    int64_t left = problem.width, right = 0;
    for (const Tap<float> column : columns) {
      if (++in_row[column.pixels] > kMostFloatTerms) return true;
      left = std::min(left, column.pixels), right = std::max(right, column.pixels + 1);
    }
    for (const Tap<float> row : rows) {
      int16_t* line = counts.data() + (row.pixels < counted ? row.pixels : row.pixels % counted);
      Counts seen{};
      for (int64_t x = left; x < right; x += kTogether) {
        const Counts sums = load<kTogether>(line + x) + load<kTogether>(in_row.data() + x);
        store<kTogether>(line + x, sums);
        seen |= sums;
      }
      if (any(seen > int16_t{kMostFloatTerms})) return true;
    }
    for (const Tap<float> column : columns) in_row[column.pixels] = 0;
  }
  return false;
}

}  // namespace

bool has_crowded_pixel(const Pooling& problem, const RoiPlan<float>& plan) {
  std::atomic<bool> found{false};
  const auto cost = static_cast<int64_t>(plan.reads() / problem.images) + 1;
  parallel_for(problem.images, cost, [&](int64_t begin, int64_t end) {
    for (int64_t image = begin; image < end && !found; ++image) {
      if (is_crowded(problem, plan.lists(), plan.task_for_image(image))) found = true;
    }
  });
  return found;
}

}  // namespace opwheel::kernels
