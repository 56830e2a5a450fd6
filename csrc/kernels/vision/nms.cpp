#include "kernels/vision/nms.h"

#include <algorithm>
#include <array>
#include <memory>
#include <numeric>
#include <utility>

#include "kernels/common/memory.h"
#include "kernels/common/parallel.h"
#include "kernels/vision/nms_rules.h"

namespace opwheel::kernels {
namespace {

// Sorts `order` by key_of(item), and keeps the order of ties.
template <class KeyOf>
void radix_sort(std::vector<int64_t>& order, const KeyOf& key_of) {
  using Key = decltype(key_of(0));
  constexpr size_t kFewItems = 64;
  if (order.size() <= kFewItems) {
    return std::stable_sort(order.begin(), order.end(),
                            [&](int64_t a, int64_t b) { return key_of(a) < key_of(b); });
  }
  const int64_t count = order.size();
  auto items = scratch<std::pair<Key, int64_t>>(count);
  auto spare = scratch<std::pair<Key, int64_t>>(count);
  Key varying = 0;
  for (int64_t i = 0; i < count; ++i) {
    items[i] = {key_of(order[i]), order[i]};
    varying |= items[i].first ^ items[0].first;
  }
  for (size_t shift = 0; shift < 8 * sizeof(Key); shift += 8) {
    const auto digit = [shift](Key key) { return (key >> shift) & 255; };
    if (digit(varying) == 0) continue;
    std::array<size_t, 256> next{};
    for (int64_t i = 0; i < count; ++i) ++next[digit(items[i].first)];
    size_t placed = 0;
    for (size_t& slot : next) placed += std::exchange(slot, placed);
    for (int64_t i = 0; i < count; ++i) spare[next[digit(items[i].first)]++] = items[i];
    std::swap(items, spare);
  }
  for (int64_t i = 0; i < count; ++i) order[i] = items[i].second;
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

  std::vector<int64_t> by_class;
  if (const int64_t* classes = detections.classes) {
    by_class = ranked;
    radix_sort(by_class, [classes](int64_t box) { return static_cast<uint64_t>(classes[box]); });
  }
  const std::vector<int64_t>& candidates = detections.classes ? by_class : ranked;
  const std::vector<int64_t> starts = class_starts(candidates, detections.classes);

  const auto suppress_class = detections.rotated ? suppress_rotated : OPWHEEL_FOR_CPU(suppress);
  const auto kept = std::make_unique<bool[]>(detections.count);
  const int64_t class_count = starts.size() - 1, mean_size = detections.count / class_count;
  parallel_for(class_count, mean_size * kKeptBlock, [&](int64_t begin, int64_t end) {
    const auto workspace = scratch<char>(workspace_blocks(starts[end] - starts[begin]), kKeptBlock,
                                         kKeptFields, size_of(detections.box_dtype));
    for (int64_t i = begin; i < end; ++i) {
      suppress_class(detections, iou_threshold, candidates.data() + starts[i],
                     starts[i + 1] - starts[i], workspace.get(), kept.get());
    }
  });

  const auto dropped = [&](int64_t box) { return !kept[box]; };
  ranked.erase(std::remove_if(ranked.begin(), ranked.end(), dropped), ranked.end());
  return ranked;
}

}  // namespace opwheel::kernels
