#include "kernels/points/periodic_scanner.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace opwheel::kernels {
namespace {

// In units of r. Up to here, float32 moves a squared distance near 1 by less than kDoubt / 2.
constexpr double kFurthestFromOrigin = 8;

// Whether the positions' own errors fit into the other half.
bool are_precise(const Bins& bins, double r) { return bins.surely_in > r * r * (1 - kDoubt / 2); }

template <class T>
T* with_room(std::vector<T>& values, int64_t count) {
  values.resize(std::max<size_t>(values.size(), count));
  return values.data();
}

// As sort_by_rank, a byte at a time. The result is in `places` or in `spare`.
const int32_t* sort_by_bytes(const Image* images, int32_t* places, int64_t count, int32_t* spare) {
  const auto number = [images](int32_t place) { return images[place].number; };
  int32_t differing = 0;
  for (int64_t i = 0; i < count; ++i) differing |= number(places[i]) ^ number(places[0]);
  for (int shift = 0; shift < 32 && differing >> shift; shift += 8, std::swap(places, spare)) {
    int32_t next[257] = {};
    for (int64_t i = 0; i < count; ++i) ++next[(number(places[i]) >> shift & 255) + 1];
    std::partial_sum(next, next + 256, next);
    for (int64_t i = 0; i < count; ++i) spare[next[number(places[i]) >> shift & 255]++] = places[i];
  }
  return places;
}

}  // namespace

void Scanner::move_to(const Bins& bins, const Bin& bin, const Triple& origin) {
  bins_ = &bins;
  bin_ = bin;
  origin_ = origin;
  Run runs[kMostRuns], *last = runs;
  int64_t room = kSpareNearby;
  for_each_run(search_, bins, bin, [&](Run run) {
    *last = run;
    last += run.end > run.begin;
    room += run.end - run.begin;
  });
  float* const x = with_room(coordinates_, 3 * room);
  nearby_ = {0, {x, x + room, x + 2 * room}, with_room(places_, room)};
  with_room(found_, 2 * room);
  const auto append = OPWHEEL_FOR_CPU(append_run);
  for (const Run* run = runs; run < last; ++run) append(search_, *run, origin, nearby_);
  // Scans go on to a whole number of words.
  std::fill_n(x + nearby_.count, kSpareNearby, HUGE_VALF);
}

void Scanner::come_near(int64_t home) {
  const Bins& bins = bins_of(search_, search_.images[home].atom);
  const Triple position = position_at(search_, home);
  const Bin bin = bin_of(bins, position);
  if (&bins != bins_ || bin.x != bin_.x || bin.y != bin_.y || bin.z != bin_.z ||
      largest_of(position - origin_) > kFurthestFromOrigin * search_.r)
    move_to(bins, bin, position);
}

int64_t Scanner::scan(int64_t home, bool wants_places) {
  come_near(home);
  int32_t* const found = found_.data();
  const int32_t *first = nearby_.places, *last = first + nearby_.count;
  if (are_precise(*bins_, search_.r)) {
    const Triple offset = 1 / search_.r * (position_at(search_, home) - origin_);
    const float point[] = {static_cast<float>(offset[0]), static_cast<float>(offset[1]),
                           static_cast<float>(offset[2])};
    const auto scan_all = OPWHEEL_FOR_CPU(scan_nearby);
    const Candidates candidates = scan_all(nearby_, point, wants_places ? found : nullptr);
    if (!candidates.has_doubts) return candidates.count;
    if (!wants_places) scan_all(nearby_, point, found);
    first = found;
    last = found + candidates.count;
  }
  int64_t count = 0;
  for (; first < last; ++first) {
    found[count] = *first;
    count += is_near(search_, *bins_, home, *first);
  }
  return count;
}

const int32_t* Scanner::places_near(int64_t home) {
  const int64_t count = scan(home, true);
  int32_t *const found = found_.data(), *const spare = found + count;
  // One bucket is in order as it is.
  if (bins_->tiles == 0) return found;
  if (count > kMostToRank) return sort_by_bytes(search_.images, found, count, spare);
  OPWHEEL_FOR_CPU(sort_by_rank)(search_.images, found, static_cast<int>(count), spare);
  return spare;
}

}  // namespace opwheel::kernels
