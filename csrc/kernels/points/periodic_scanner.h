// Finds an atom's neighbours on the CPU. See Note [Periodic images].
#pragma once

#include <vector>

#include "kernels/common/cpu.h"
#include "kernels/points/periodic_steps.h"

namespace opwheel::kernels {

// The images around one bin, side by side, in units of r from an origin in it. That close to the
// origin, float32 settles nearly every pair. Each array has room for kSpareNearby more.
struct Nearby {
  int64_t count;
  float* coordinates[3];
  int32_t* places;
};
constexpr int64_t kSpareNearby = 64;

// For one thread. Atoms that it meets in the order of their places share most of the work.
class Scanner {
 public:
  explicit Scanner(const PeriodicSearch& search) : search_(search) {}

  // These two take the place of an atom's home, which counts among the images near it.
  int64_t count_near(int64_t home) { return scan(home, false); }
  // Their places, in the order of their numbers, until the next call.
  const int32_t* places_near(int64_t home);

 private:
  void come_near(int64_t home);
  void move_to(const Bins& bins, const Bin& bin, const Triple& origin);
  // Leaves the places in found_, if they are wanted.
  int64_t scan(int64_t home, bool wants_places);

  const PeriodicSearch& search_;
  const Bins* bins_ = nullptr;
  Bin bin_{};
  Triple origin_{};
  Nearby nearby_{};
  std::vector<float> coordinates_;
  std::vector<int32_t> places_, found_;
};

template <Isa>
void append_run(const PeriodicSearch& search, Run run, const Triple& origin, Nearby& nearby);

// Squared distances further than this from 1 are clearly in or out.
constexpr float kDoubt = 0x1p-16f;

struct Candidates {
  int64_t count;
  bool has_doubts;
};

// Those that are not clearly out, from a point. `found` may be null, and else has as much room as
// the arrays, and gets their places.
template <Isa>
Candidates scan_nearby(const Nearby& nearby, const float* point, int32_t* found);

// Ranking takes time in the square of the count.
constexpr int kMostToRank = 192;

// Sorts places by the numbers of their images.
template <Isa>
void sort_by_rank(const Image* images, const int32_t* places, int count, int32_t* sorted);

}  // namespace opwheel::kernels
