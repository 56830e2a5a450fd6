#include "kernels/vision/nms.h"

#include <algorithm>
#include <array>
#include <memory>
#include <numeric>
#include <utility>

#include "kernels/common/memory.h"
#include "kernels/common/parallel.h"
#include "kernels/vision/box_iou.h"
#include "kernels/vision/exact_box.h"
#include "kernels/vision/nms_rules.h"
#include "kernels/vision/nms_tree.h"

namespace opwheel::kernels {
namespace {

// Sorts by the high halves, and keeps the order of ties.
void sort_by_high_half(std::vector<int64_t>& items) {
  const int64_t count = items.size();
  std::array<uint32_t, 256> next[4] = {};
  const auto digit = [](uint64_t item, int place) { return (item >> (32 + 8 * place)) & 255; };
  for (const int64_t item : items) {
    for (int place = 0; place < 4; ++place) ++next[place][digit(item, place)];
  }
  const auto spare = scratch<int64_t>(count);
  int64_t *from = items.data(), *to = spare.get();
  for (int place = 0; place < 4; ++place) {
    if (next[place][digit(from[0], place)] == count) continue;
    uint32_t placed = 0;
    for (uint32_t& slot : next[place]) placed += std::exchange(slot, placed);
    for (int64_t i = 0; i < count; ++i) to[next[place][digit(from[i], place)]++] = from[i];
    std::swap(from, to);
  }
  if (from != items.data()) std::copy_n(from, count, items.data());
}

// Sorts the boxes in `order` by key_of(box), and keeps the order of ties.
template <class KeyOf>
void radix_sort(std::vector<int64_t>& order, const KeyOf& key_of) {
  constexpr size_t kFewItems = 64;
  if (order.size() <= kFewItems || order.size() > UINT32_MAX) {
    return std::stable_sort(order.begin(), order.end(),
                            [&](int64_t a, int64_t b) { return key_of(a) < key_of(b); });
  }
  // Each item carries 32 bits of its key above its box.
  for (size_t shift = 0; shift < 8 * sizeof(key_of(0)); shift += 32) {
    uint64_t varying = 0;
    for (int64_t& item : order) {
      item |= uint64_t{key_of(item)} >> shift << 32;
      varying |= item ^ order[0];
    }
    if (varying >> 32) sort_by_high_half(order);
    for (int64_t& item : order) item &= UINT32_MAX;
  }
}

// Where each class starts in `order`, and where the last one ends.
std::vector<int64_t> class_starts(const std::vector<int64_t>& order, const int64_t* classes) {
  std::vector<int64_t> starts{0};
  for (size_t i = 1; classes && i < order.size(); ++i) {
    if (classes[order[i]] != classes[order[i - 1]]) starts.push_back(i);
  }
  starts.push_back(order.size());
  return starts;
}

// The boxes before `walked` are decided.
template <class T>
void suppress_rest(const Detections& detections, double iou_threshold, const int64_t* candidates,
                   int64_t walked, int64_t count, bool has_unusual, bool* kept) {
  const auto boxes = scratch<UprightBox<T>>(count);
  const auto ids = scratch<int64_t>(count);
  int64_t left = 0;
  for (int64_t i = 0; i < count; ++i) {
    constexpr int64_t kAhead = 16;
    const T* const rows = static_cast<const T*>(detections.boxes);
    __builtin_prefetch(rows + 4 * candidates[std::min(i + kAhead, count - 1)]);
    const int64_t id = candidates[i];
    if (i < walked && !kept[id]) continue;
    const UprightBox<T> box(rows + 4 * id);
    const auto has_side = [&](int axis) {
      const T low = box.low[axis], high = box.high[axis];
      return -kLargestFinite<T> <= low && low < high && high <= kLargestFinite<T>;
    };
    // Any other has an IoU of 0 or NaN with all.
    if (has_side(0) && has_side(1)) {
      boxes[left] = box, ids[left++] = id;
    } else {
      kept[id] = true;
    }
  }
  Rivals rivals{detections.box_dtype, boxes.get(), left, iou_threshold, nullptr, &rivals};
  if (has_unusual) {
    rivals.suppresses = [](const void* context, int64_t better, int64_t worse) {
      const Rivals& all = *static_cast<const Rivals*>(context);
      const auto* const ranked = static_cast<const UprightBox<T>*>(all.boxes);
      return iou_at_any_size(ranked[better], ranked[worse]) > all.threshold;
    };
  }
  suppress_in_tree(rivals, ids.get(), kept);
}

// A grid costs next to nothing to set up, and a tree suits any boxes.
void suppress_upright(const Detections& detections, double iou_threshold, const int64_t* candidates,
                      int64_t count, bool has_unusual, bool* kept) {
  // Each box that is kept looks at the bounds of all cells.
  constexpr int64_t kMostInGrid = 256 * kCandidatesPerCell;
  // Below 0, boxes that lie apart suppress each other too.
  const bool suits_tree = iou_threshold >= 0 && count <= kMostPointsInOrder;
  int64_t walked = 0;
  if (!suits_tree || count <= kMostInGrid) {
    const auto workspace = scratch<char>(workspace_blocks(count), kKeptBlock, kKeptFields,
                                         size_of(detections.box_dtype));
    const auto survivors = has_unusual ? scratch<int64_t>(count) : nullptr;
    walked = OPWHEEL_FOR_CPU(suppress_in_grid)(detections, iou_threshold, candidates, count,
                                               suits_tree, workspace.get(), survivors.get(), kept);
  }
  if (walked == count) return;
  (detections.box_dtype == DType::Float32 ? suppress_rest<float>
                                          : suppress_rest<double>)(detections, iou_threshold,
                                                                   candidates, walked, count,
                                                                   has_unusual, kept);
}

}  // namespace

void label_classes(const double* classes, int64_t count, int64_t* labels) {
  std::transform(classes, classes + count, labels, canonical_bits<double>);
}

std::vector<int64_t> nms(const Detections& detections, double iou_threshold) {
  std::vector<int64_t> ranked(detections.count);
  std::iota(ranked.begin(), ranked.end(), 0);
  visit_wide_floating(detections.score_dtype, [&](auto element) {
    const auto* scores = static_cast<const decltype(element)*>(detections.scores);
    radix_sort(ranked, [scores](int64_t box) { return rank_key(scores[box]); });
  });

  if (iou_threshold >= 1) return ranked;

  std::vector<int64_t> by_class;
  if (const int64_t* classes = detections.classes) {
    by_class = ranked;
    radix_sort(by_class, [classes](int64_t box) { return static_cast<uint64_t>(classes[box]); });
  }
  const std::vector<int64_t>& candidates = detections.classes ? by_class : ranked;
  const std::vector<int64_t> starts = class_starts(candidates, detections.classes);

  const bool has_unusual =
      !detections.rotated &&
      !OPWHEEL_FOR_CPU(are_ordinary)(detections.box_dtype, detections.boxes, detections.count);
  const auto kept = std::make_unique<bool[]>(detections.count);
  const int64_t class_count = starts.size() - 1, mean_size = detections.count / class_count;
  parallel_for(class_count, mean_size * kKeptBlock, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t *const own = candidates.data() + starts[i], count = starts[i + 1] - starts[i];
      if (detections.rotated) {
        suppress_rotated(detections, iou_threshold, own, count, kept.get());
      } else {
        suppress_upright(detections, iou_threshold, own, count, has_unusual, kept.get());
      }
    }
  });

  const auto dropped = [&](int64_t box) { return !kept[box]; };
  ranked.erase(std::remove_if(ranked.begin(), ranked.end(), dropped), ranked.end());
  return ranked;
}

}  // namespace opwheel::kernels
