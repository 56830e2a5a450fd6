#include "kernels/points/periodic.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "kernels/common/indices.h"
#include "kernels/common/memory.h"
#include "kernels/common/parallel.h"
#include "kernels/points/periodic_scanner.h"

namespace opwheel::kernels {
namespace {

// For parallel_for.
constexpr int64_t kCostOfImage = 16, kCostOfScan = 256;

// Each becomes the sum of those before it, and counts[size] that of all.
void sum_up(int64_t* counts, int64_t size) {
  int64_t sum = 0;
  for (int64_t i = 0; i < size; ++i) sum += std::exchange(counts[i], sum);
  counts[size] = sum;
}

// Calls `body(begin, end)` over places. Atoms that follow in that order read the same bins.
template <class Body>
void parallel_for_places(const PeriodicSearch& search, const Body& body) {
  parallel_for(search.image_count, 4 + kCostOfScan * search.atom_count / search.image_count, body);
}

// Whether the image at a place is its atom's home. Atoms come in no order, so it fetches what will
// be asked of a later one.
bool is_home(const PeriodicSearch& search, int64_t place) {
  constexpr int64_t kAhead = 8;
  const int64_t later = search.images[std::min(place + kAhead, search.image_count - 1)].atom;
  __builtin_prefetch(search.homes + later);
  __builtin_prefetch(search.structure_of + later);
  __builtin_prefetch(search.pair_counts + later);
  return search.homes[search.images[place].atom] == place;
}

// An atom's pairs go far from the last one's, where the processor does not look ahead by itself.
void prefetch_start(const int64_t* values, int64_t count) {
  constexpr int64_t kInLine = 8, kMost = 32 * kInLine;
  for (int64_t i = 0; i < std::min(count, kMost); i += kInLine) __builtin_prefetch(values + i, 1);
}

// `places` has the home too.
void write_pairs(const Image* images, int64_t home, const int32_t* places, int64_t count,
                 int64_t first, PeriodicPairs out) {
  const Image own = images[home];
  for (int64_t pair = first; pair < first + count; ++places) {
    // The home is overwritten by the next, which costs less than a branch.
    const int64_t place = *places;
    write_pair(own, images[place], pair, out);
    pair += place != home;
  }
}

}  // namespace

int64_t count_images(const PeriodicSearch& search) {
  int64_t* const counts = search.first_image;
  const int64_t atoms = search.atom_count;
  parallel_for(atoms, kCostOfImage, [&](int64_t begin, int64_t end) {
    for (int64_t atom = begin; atom < end; ++atom) counts[atom] = image_count_of(search, atom);
  });
  if (std::find(counts, counts + atoms, 0) != counts + atoms) return -1;
  sum_up(counts, atoms);
  return counts[atoms];
}

void sort_images(const PeriodicSearch& search) {
  const int64_t atoms = search.atom_count, images = search.image_count;
  const auto unsorted = scratch<Image>(images);
  const auto homes = scratch<int32_t>(atoms);
  const ListedImages listed = listed_in(search, unsorted.get(), homes.get());
  const auto errors = scratch<double>(atoms);
  parallel_for(atoms, kCostOfImage * (1 + images / atoms), [&](int64_t begin, int64_t end) {
    for (int64_t atom = begin; atom < end; ++atom) {
      errors[atom] = list_images(search, atom, listed);
      search.pair_counts[atom] = -1;
    }
  });
  for (int64_t i = 0; i < search.structure_count; ++i) {
    const double* worst =
        std::max_element(errors.get() + search.ptr[i], errors.get() + search.ptr[i + 1]);
    search.bins[i] = lay_out_bins(search, i, *worst);
  }
  const auto for_each_image = [images](const auto& body) {
    parallel_for(images, 8, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) body(i);
    });
  };
  const auto order = scratch<int64_t>(images);
  for_each_image([&](int64_t number) { find_bucket(search, listed, number); });
  sort_by_group(listed.buckets, images, images, search.bucket_ptr, order.get());
  for_each_image([&](int64_t place) { place_position(search, listed, order[place], place); });
  for_each_image([&](int64_t place) { place_image(search, listed, order[place], place); });
  std::fill_n(search.coordinates + 3 * images, kSpareCoordinates, 0.0);
}

int64_t count_periodic_pairs(const PeriodicSearch& search, int64_t budget) {
  // Threads that shared the sum at each atom would wait for its cache line.
  constexpr int64_t kMostUnshared = 1 << 16;
  std::atomic<int64_t> sum{0};
  parallel_for_places(search, [&](int64_t begin, int64_t end) {
    Scanner scanner(search);
    int64_t unshared = 0;
    for (int64_t place = begin; place < end && sum <= budget; ++place) {
      const int64_t atom = search.images[place].atom;
      if (!is_home(search, place) || search.pair_counts[atom] >= 0) continue;
      unshared += search.pair_counts[atom] = scanner.count_near(place) - 1;
      if (unshared > kMostUnshared) sum += std::exchange(unshared, 0);
    }
    sum += unshared;
  });
  return sum;
}

void write_periodic_pairs(const PeriodicSearch& search, const PeriodicPairs& out) {
  sum_up(search.pair_counts, search.atom_count);
  const int64_t* const first_pair = search.pair_counts;
  parallel_for_places(search, [&](int64_t begin, int64_t end) {
    Scanner scanner(search);
    for (int64_t place = begin; place < end; ++place) {
      if (!is_home(search, place)) continue;
      const int64_t atom = search.images[place].atom;
      const int64_t pair = first_pair[atom], wanted = first_pair[atom + 1] - pair;
      if (wanted == 0) continue;
      prefetch_start(out.edges + pair, wanted);
      prefetch_start(out.edges + out.count + pair, wanted);
      prefetch_start(out.shifts + 3 * pair, 3 * wanted);
      write_pairs(search.images, place, scanner.places_near(place), wanted, pair, out);
    }
  });
}

}  // namespace opwheel::kernels
