// What the CPU and CUDA do alike for one atom or image. See Note [Periodic images].
#pragma once

#include "kernels/common/high_product.h"
#include "kernels/points/periodic.h"

namespace opwheel::kernels {

OPWHEEL_PORTABLE inline const Lattice& lattice_of(const PeriodicSearch& search, int64_t atom) {
  return search.lattices[search.shares_lattice ? 0 : search.structure_of[atom]];
}

OPWHEEL_PORTABLE inline const Bins& bins_of(const PeriodicSearch& search, int64_t atom) {
  return search.bins[search.structure_of[atom]];
}

// Gives 0 if find_images fails. No sum of these overflows.
OPWHEEL_PORTABLE inline int64_t image_count_of(const PeriodicSearch& search, int64_t atom) {
  ImageBox& box = search.boxes[atom];
  if (!find_images(lattice_of(search, atom), search.pos[atom], search.r, box)) return 0;
  return box.count() > kMostImages ? kMostImages + 1 : static_cast<int64_t>(box.count());
}

OPWHEEL_PORTABLE inline bool precedes(const Image& a, const Image& b) {
  if (a.shift[0] != b.shift[0]) return a.shift[0] < b.shift[0];
  return a.shift[1] != b.shift[1] ? a.shift[1] < b.shift[1] : a.shift[2] < b.shift[2];
}

// A heapsort, since a CUDA thread has no std::sort.
OPWHEEL_PORTABLE inline void sort_by_shift(Image* images, int64_t count) {
  const auto sink = [images](Image image, int64_t at, int64_t end) {
    for (int64_t child; (child = 2 * at + 1) < end; at = child) {
      child += child + 1 < end && precedes(images[child], images[child + 1]);
      if (!precedes(image, images[child])) break;
      images[at] = images[child];
    }
    images[at] = image;
  };
  for (int64_t at = count / 2; at-- > 0;) sink(images[at], at, count);
  for (int64_t end = count; end-- > 1;) {
    const Image last = images[end];
    images[end] = images[0];
    sink(last, 0, end);
  }
}

OPWHEEL_PORTABLE inline Triple shift_of(const Image& image) {
  return {{static_cast<double>(image.shift[0]), static_cast<double>(image.shift[1]),
           static_cast<double>(image.shift[2])}};
}

// The images by number, before they are sorted.
struct ListedImages {
  Image* images;
  int32_t* homes;  // by atom
  Triple* positions;
  int64_t* buckets;
};

// The last two borrow the memory of the sorted images, so place_position must be done for all
// before place_image.
inline ListedImages listed_in(const PeriodicSearch& search, Image* images, int32_t* homes) {
  static_assert(sizeof(Image) == sizeof(Triple) + sizeof(int64_t));
  Triple* const positions = reinterpret_cast<Triple*>(search.images);
  return {images, homes, positions, reinterpret_cast<int64_t*>(positions + search.image_count)};
}

// Lists those of an atom, and gives a bound on the error of their positions.
OPWHEEL_PORTABLE inline double list_images(const PeriodicSearch& search, int64_t atom,
                                           const ListedImages& listed) {
  const Lattice& lattice = lattice_of(search, atom);
  const ImageBox box = search.boxes[atom];
  const int64_t first = search.first_image[atom];
  int64_t end = first;
  for (double a = box.low[0]; a <= box.high[0]; ++a) {
    for (double b = box.low[1]; b <= box.high[1]; ++b) {
      for (double c = box.low[2]; c <= box.high[2]; ++c) {
        const Triple shift = box.home - combined({{-a, -b, -c}}, lattice.steps);
        Image& image = listed.images[end++] = {static_cast<int32_t>(atom), 0, {}};
        for (int k = 0; k < 3; ++k) image.shift[k] = static_cast<int64_t>(shift[k]);
      }
    }
  }
  if (lattice.is_reduced) sort_by_shift(listed.images + first, end - first);

  const Rows sizes{
      {absolute(lattice.cell[0]), absolute(lattice.cell[1]), absolute(lattice.cell[2])}};
  double worst = 0;
  for (auto number = static_cast<int32_t>(first); number < end; ++number) {
    listed.images[number].number = number;
    const Triple shift = shift_of(listed.images[number]);
    const Triple position = displacement({}, search.pos[atom], shift, lattice.cell);
    listed.positions[number] = position;
    if (largest_of(shift - box.home) == 0) listed.homes[atom] = number;
    // A coordinate that no shift touches is exact, however large the cell or far the atom.
    const Triple terms = combined(absolute(shift), sizes);
    double error = 0;
    for (int c = 0; c < 3; ++c) {
      if (terms[c] > 0) error += 0x1p-52 * fabs(position[c]) + 0x1p-96 * terms[c];
    }
    worst = error > worst ? error : worst;
  }
  return worst;
}

// A tile of 4 by 4 by 8 bins is hashed as a whole. So the bins around a point never share a bucket,
// and those along z mostly follow each other.
constexpr uint32_t kTileWidth = 4, kTileDepth = 8, kTileSize = kTileWidth * kTileWidth * kTileDepth;
// So few images are scanned in less time than it takes to look up bins and sort what they hold.
constexpr int64_t kMostImagesWithoutBins = 512;

// `error` is the largest that list_images gave for the structure.
OPWHEEL_PORTABLE inline Bins lay_out_bins(const PeriodicSearch& search, int64_t structure,
                                          double error) {
  const int64_t first = search.first_image[search.ptr[structure]];
  const int64_t images = search.first_image[search.ptr[structure + 1]] - first;
  // All images of a cell that is thinner than r each way would lie in the bins around each atom.
  const Triple reach = search.r * lattice_of(search, search.ptr[structure]).dual_lengths;
  const bool has_bins =
      images > kMostImagesWithoutBins && (reach[0] < 1 || reach[1] < 1 || reach[2] < 1);
  const double slack = 4 * error + 0x1p-48 * search.r;
  const double inner = search.r - slack, outer = search.r + slack;
  // Squares below this have lost digits.
  constexpr double kTiny = 0x1p-1000;
  const double side = (outer > kTiny ? outer : kTiny) * 1.001;
  return {first,
          has_bins ? images / kTileSize : 0,
          side * 0x1p32,
          1 / side,
          inner > 0 && inner * inner > kTiny ? inner * inner : 0,
          outer * outer + kTiny};
}

// Bins are numbered modulo 2^32, which leaves digits for the side however far out a point is.
struct Bin {
  uint32_t x, y, z;
};

OPWHEEL_PORTABLE inline Bin bin_of(const Bins& bins, const Triple& point) {
  if (bins.tiles == 0) return {};
  const auto along = [&](double x) {
    const double rest = fabs(x) < bins.period ? x : fmod(x, bins.period);
    return static_cast<uint32_t>(static_cast<int64_t>(rest * bins.per_length + 0x1p33));
  };
  return {along(point[0]), along(point[1]), along(point[2])};
}

OPWHEEL_PORTABLE inline int64_t bucket_of(const Bins& bins, const Bin& bin) {
  const uint32_t x = bin.x, y = bin.y, z = bin.z;
  uint64_t hash = x / kTileWidth * uint64_t{0x9e3779b97f4a7c15} +
                  y / kTileWidth * uint64_t{0xc2b2ae3d27d4eb4f} +
                  z / kTileDepth * uint64_t{0x165667b19e3779f9};
  hash = (hash ^ (hash >> 32)) * 0xbf58476d1ce4e5b9;
  const int64_t tile = static_cast<int64_t>(high_product(hash, bins.tiles));
  return bins.first_bucket + tile * kTileSize +
         (x % kTileWidth * kTileWidth + y % kTileWidth) * kTileDepth + z % kTileDepth;
}

OPWHEEL_PORTABLE inline void find_bucket(const PeriodicSearch& search, const ListedImages& listed,
                                         int64_t number) {
  const Bins& bins = bins_of(search, listed.images[number].atom);
  listed.buckets[number] =
      bins.tiles == 0 ? bins.first_bucket : bucket_of(bins, bin_of(bins, listed.positions[number]));
}

OPWHEEL_PORTABLE inline void place_position(const PeriodicSearch& search,
                                            const ListedImages& listed, int64_t number,
                                            int64_t place) {
  const Triple position = listed.positions[number];
  for (int c = 0; c < 3; ++c) search.coordinates[c * search.image_count + place] = position[c];
}

OPWHEEL_PORTABLE inline void place_image(const PeriodicSearch& search, const ListedImages& listed,
                                         int64_t number, int64_t place) {
  const Image image = search.images[place] = listed.images[number];
  if (listed.homes[image.atom] == number) search.homes[image.atom] = static_cast<int32_t>(place);
}

OPWHEEL_PORTABLE inline Triple position_at(const PeriodicSearch& search, int64_t place) {
  const double* x = search.coordinates + place;
  return {{x[0], x[search.image_count], x[2 * search.image_count]}};
}

// Of places.
struct Run {
  int64_t begin, end;
};

// Nine rows of three bins, each of which may cross into a second tile.
constexpr int kMostRuns = 18;

// Calls `visit(run)` for places that between them hold all neighbours of a bin, each once.
template <class Visit>
OPWHEEL_PORTABLE inline void for_each_run(const PeriodicSearch& search, const Bins& bins,
                                          const Bin& bin, const Visit& visit) {
  const auto visit_buckets = [&](int64_t first, uint32_t count) {
    visit(Run{search.bucket_ptr[first], search.bucket_ptr[first + count]});
  };
  if (bins.tiles == 0) return visit_buckets(bins.first_bucket, 1);
  const uint32_t x = bin.x - 1, y = bin.y - 1, z = bin.z - 1, left = kTileDepth - z % kTileDepth;
  for (uint32_t done = 0, count = left < 3 ? left : 3; done < 3; done += count, count = 3 - done) {
    for (uint32_t row = 0; row < 9; ++row) {
      visit_buckets(bucket_of(bins, {x + row / 3, y + row % 3, z + done}), count);
    }
  }
}

// Whether the images at two places are nearer than r.
OPWHEEL_PORTABLE inline bool is_near(const PeriodicSearch& search, const Bins& bins, int64_t home,
                                     int64_t place) {
  const Triple rough = position_at(search, place) - position_at(search, home);
  const double square = dot(rough, rough);
  if (square < bins.surely_in) return true;
  if (square > bins.surely_out) return false;
  const Image &from = search.images[home], &to = search.images[place];
  const double scale = search.r < 0x1p-400 ? 0x1p600 : 1, r = scale * search.r;
  const Triple gap =
      scale * displacement(search.pos[from.atom], search.pos[to.atom],
                           shift_of(to) - shift_of(from), lattice_of(search, from.atom).cell);
  return dot(gap, gap) < r * r;
}

OPWHEEL_PORTABLE inline void write_pair(const Image& home, Image other, int64_t pair,
                                        const PeriodicPairs& out) {
  out.edges[pair] = home.atom;
  out.edges[out.count + pair] = other.atom;
  for (int c = 0; c < 3; ++c) out.shifts[3 * pair + c] = other.shift[c] - home.shift[c];
}

}  // namespace opwheel::kernels
