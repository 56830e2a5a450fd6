// Neighbour lists of periodic structures.
//
// Note [Periodic images]
// Each atom is moved into its cell, and gets an image at every shift that comes within r of the
// cell. That leaves a search without periods, from each atom's home image to all images of its
// structure. Images are numbered by atom and then by shift, so an atom's neighbours are in the
// result's order once their numbers are sorted.
//
// The images lie in cubic bins of side r, which are hashed so that empty space costs nothing. Their
// positions are rounded, and so only settle the pairs that are clearly in or out. The others are
// decided from the arguments themselves, in a way that gives the same from both ends.
//
// The op calls the four kernels in turn, and allocates in between. The pairs are counted before any
// is stored, so a result that is too large is refused before it takes memory.
#pragma once

#include "kernels/points/lattice.h"

namespace opwheel::kernels {

constexpr int64_t kMostImages = INT32_MAX;
// What sort_images needs for each beside the arrays below, at most.
constexpr int64_t kScratchPerImage = 72;
// The coordinates are read in whole vectors.
constexpr int64_t kSpareCoordinates = 8;

struct Image {
  int32_t atom, number;
  int64_t shift[3];
};

// The bins of one structure.
struct Bins {
  int64_t first_bucket;
  int64_t tiles;              // with none, one bucket holds all
  double period, per_length;  // 2^32 times the side of a bin, and 1 over that side
  // Between images, a squared distance below the first is a pair, and one above the second is not.
  double surely_in, surely_out;
};

// All of it is on the device. Each group of arrays is filled by the kernel that it names.
struct PeriodicSearch {
  double r;  // positive, and its square is finite
  int64_t atom_count, structure_count;
  const Triple* pos;
  const int64_t* ptr;  // of the structures, none of which is empty
  const int64_t* structure_of;
  const Lattice* lattices;
  bool shares_lattice;

  // count_images
  ImageBox* boxes;       // by atom
  int64_t* first_image;  // [atoms + 1]

  // sort_images. A place counts in the images, which lie by bucket and then by number.
  int64_t image_count;
  Image* images;
  double* coordinates;  // [3, images], and kSpareCoordinates more
  int32_t* homes;       // by atom: the place of its image in the cell
  Bins* bins;           // by structure
  int64_t* bucket_ptr;  // [images + 1]

  // count_periodic_pairs
  int64_t* pair_counts;  // [atoms + 1]; -1 for an atom that is still to be counted
};

// Gives the count of all, which is only known to be too many if above kMostImages; or -1 if
// find_images fails for an atom.
int64_t count_images(const PeriodicSearch& search);

void sort_images(const PeriodicSearch& search);

// Counts for further atoms, and gives the sum. All are done unless that is above `budget`.
int64_t count_periodic_pairs(const PeriodicSearch& search, int64_t budget);

struct PeriodicPairs {
  int64_t count;
  int64_t* edges;   // [2, count]
  int64_t* shifts;  // [count, 3]
};

// It overwrites the counts.
void write_periodic_pairs(const PeriodicSearch& search, const PeriodicPairs& out);

}  // namespace opwheel::kernels
