// The taps of rotated rois: a list of pixels for each bin. See Note [Taps].
#pragma once

#include "kernels/common/memory.h"
#include "kernels/vision/roi_plan.h"
#include "kernels/vision/rotated_roi.h"

namespace opwheel::kernels {

// These lists grow with a roi's area, so they are made for as many of the first rois as keep them
// within a few times the map's pixels.
template <class W>
TapStore<W> rotated_taps(const Pooling& problem) {
  const int64_t pixels = problem.images * problem.height * problem.width;
  const size_t enough = std::max<int64_t>(1 << 21, 4 * pixels);
  TapStore<W> store;
  std::vector<Tap<W>>& taps = store.taps;
  constexpr int64_t kUsualTapsPerBin = 16;
  taps.reserve(std::min<size_t>(enough, kUsualTapsPerBin * problem.roi_count * problem.bins()));
  prefer_huge_pages(taps.data(), taps.capacity() * sizeof(Tap<W>));
  // A bin's samples share a tap where they share a pixel. Pixels that lie this far apart take turns
  // in one entry, which only costs taps.
  constexpr int64_t kSide = 64;
  struct Latest {
    size_t end;
    double weight;
  };
  std::vector<Latest> latest(kSide * kSide);
  for (; store.roi_count < problem.roi_count && taps.size() < enough; ++store.roi_count) {
    const RotatedRoi roi(problem, static_cast<const W*>(problem.rois) + 6 * store.roi_count);
    taps.push_back({0, 1});
    store.starts.push_back(taps.size());
    for (int64_t y = 0; y < problem.pooled_height; ++y) {
      for (int64_t x = 0; x < problem.pooled_width; ++x) {
        const size_t start = taps.size();
        roi.for_each_tap(problem, y, x, [&](int64_t row, int64_t column, double weight) {
          const int64_t pixel = row * problem.width + column;
          Latest& own = latest[(row & (kSide - 1)) * kSide + (column & (kSide - 1))];
          if (own.end <= start || taps[own.end - 1].pixels != pixel) {
            taps.push_back({pixel, 0});
            own = {taps.size(), 0};
          }
          taps[own.end - 1].weight = static_cast<W>(own.weight += weight);
        });
        store.starts.push_back(taps.size());
      }
    }
  }
  store.reads = static_cast<double>(taps.size());
  return store;
}

}  // namespace opwheel::kernels
