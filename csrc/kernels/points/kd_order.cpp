// Puts points in the order of the leaves of a k-d tree. See Note [Point trees].
#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

#include "kernels/common/parallel.h"
#include "kernels/common/simd.h"
#include "kernels/points/clouds.h"

namespace opwheel::kernels {
namespace {

// While it is sorted, an item has a point's place in its cloud in its low half, and above that a
// coordinate. So one comparison of integers orders by coordinate, and then by id: among many equal
// points, a search can pass over the later ones.
using Item = int64_t;

int64_t place_of(Item item) { return item & UINT32_MAX; }

Item with_coordinate(Item item, float coordinate) {
  const int32_t bits = bit_cast<int32_t>(coordinate);
  const int64_t rising = bits ^ ((bits >> 31) & INT32_MAX);
  return rising * (int64_t{1} << 32) + place_of(item);
}

// As std::nth_element for distinct items, but no branch depends on one.
void put_lowest_before(Item* first, Item* middle, Item* last) {
  constexpr int kMostRounds = 64;
  for (int round = 0; first < middle && middle < last; ++round) {
    if (round == kMostRounds) return std::nth_element(first, middle, last);
    const int64_t quarter = (last - first) / 4;
    const Item a = first[quarter], b = first[(last - first) / 2], c = last[-1 - quarter];
    const Item median = max(min(a, b), min(max(a, b), c));
    // The median goes low, unless it is the highest: then nothing would go high.
    const Item limit = median + (median < max(max(a, b), c));
    Item* edge = first;
    for (Item* next = first; next < last; ++next) {
      const Item item = *next;
      *next = *edge;
      *edge = item;
      edge += item < limit;
    }
    (edge <= middle ? first : last) = edge;
  }
}

template <class T>
struct Range {
  const T* points;  // of its cloud
  int64_t dims;
  Item *first, *last;

  int64_t size() const { return last - first; }
  T coordinate(Item item, int64_t dim) const { return points[place_of(item) * dims + dim]; }

  // And its extent, judged from a sample.
  std::pair<int64_t, T> widest_dim() const {
    const int64_t step = size() / 32 + 1;
    int64_t widest = 0;
    T widest_extent = 0;
    for (int64_t dim = 0; dim < dims; ++dim) {
      T low = INFINITY, high = -INFINITY;
      for (int64_t i = 0; i < size(); i += step) {
        low = min(low, coordinate(first[i], dim));
        high = max(high, coordinate(first[i], dim));
      }
      if (high - low > widest_extent) widest = dim, widest_extent = high - low;
    }
    return {widest, widest_extent};
  }

  // Near the median, at the edge of a box.
  std::pair<Range, Range> split() const {
    const auto [dim, extent] = widest_dim();
    // As they are, neighbouring doubles might round to one float.
    constexpr bool kIsNarrowed = sizeof(T) > sizeof(float);
    const T origin = kIsNarrowed ? coordinate(first[size() / 2], dim) : 0;
    const T unit = kIsNarrowed && extent > 0 ? extent : 1;
    for (Item* item = first; item < last; ++item) {
      *item = with_coordinate(*item, static_cast<float>((coordinate(*item, dim) - origin) / unit));
    }
    int64_t box = kBlockSize;
    while (box * kBlockSize < size()) box *= kBlockSize;
    Item* const middle = first + ((size() + box - 1) / box + 1) / 2 * box;
    put_lowest_before(first, middle, last);
    return {{points, dims, first, middle}, {points, dims, middle, last}};
  }

  void sort() const {
    if (size() <= kBlockSize) return;
    const auto [low, high] = split();
    low.sort();
    high.sort();
  }
};

// Large ranges are split once a round, so that one cloud keeps all threads busy.
template <class T>
void sort_all(std::vector<Range<T>> ranges) {
  constexpr int64_t kLargestForOneThread = 2048;
  while (!ranges.empty()) {
    std::vector<Range<T>> halves(2 * ranges.size());
    int64_t total = 0;
    for (const Range<T>& range : ranges) total += range.size();
    parallel_for(ranges.size(), 16 * total / ranges.size(), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        if (ranges[i].size() <= kLargestForOneThread) {
          ranges[i].sort();
        } else {
          std::tie(halves[2 * i], halves[2 * i + 1]) = ranges[i].split();
        }
      }
    });
    const auto is_unused = [](const Range<T>& half) { return !half.first; };
    halves.erase(std::remove_if(halves.begin(), halves.end(), is_unused), halves.end());
    ranges = std::move(halves);
  }
}

}  // namespace

std::vector<int64_t> kd_order(const Clouds& clouds, const std::vector<bool>& chosen) {
  const int64_t* const ptr = clouds.ptr;
  std::vector<int64_t> order(ptr[clouds.count] - ptr[0]);
  std::iota(order.begin(), order.end(), ptr[0]);
  visit_wide_floating(clouds.dtype, [&](auto element) {
    using T = decltype(element);
    const T* const points = static_cast<const T*>(clouds.points);
    std::vector<Range<T>> ranges;
    for (int64_t cloud = 0; cloud < clouds.count; ++cloud) {
      if (!chosen[cloud] || clouds.size(cloud) > INT32_MAX) continue;
      Item* const first = order.data() + (ptr[cloud] - ptr[0]);
      Item* const last = first + clouds.size(cloud);
      std::iota(first, last, 0);
      ranges.push_back({points + ptr[cloud] * clouds.dims, clouds.dims, first, last});
    }
    sort_all(ranges);
    for (const Range<T>& range : ranges) {
      const int64_t first_id = ptr[0] + (range.first - order.data());
      for (Item* item = range.first; item < range.last; ++item) *item = first_id + place_of(*item);
    }
  });
  return order;
}

}  // namespace opwheel::kernels
