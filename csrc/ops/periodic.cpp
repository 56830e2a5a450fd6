// radius_graph_periodic. See Note [Periodic images].
#include "kernels/points/periodic.h"

#include <algorithm>
#include <cstring>
#include <tuple>

#include "ops/cells.h"
#include "ops/table_lines.h"

namespace opwheel::ops {
namespace {

using kernels::Lattice;
using kernels::PeriodicSearch;
using kernels::Triple;

// Of both results together.
constexpr double kBytesPerPair = 5 * sizeof(int64_t);
constexpr double kBytesPerImage =
    sizeof(kernels::Image) + 4 * sizeof(double) + kernels::kScratchPerImage;
// So many take too little time and memory to be worth a look ahead.
constexpr int64_t kFewPairs = 1 << 22;

// Asks for one block and leaves it untouched. A system that overcommits would grant it in parts,
// and end the process once they are filled.
bool has_room(double bytes) {
  if (bytes <= kFewPairs * kBytesPerPair) return true;
  if (!(bytes < kMostBytes)) return false;
  const auto size = static_cast<int64_t>(bytes);
  if (on_cuda())
    return Tensor::try_allocate({size}, {1}, DType::UInt8, current_device()).has_value();
  try {
    // Not a tensor, which torch fills under its deterministic flag.
    return kernels::scratch<char>(size) != nullptr;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

void check_room(double r, double count, double bytes_each, const char* things) {
  if (has_room(count * bytes_each)) return;
  fail(on_cuda() ? "CUDA out of memory. " : "", "r is ", r, ", which gives at least ", count,
       things, ": there is not enough memory for them");
}

// The arrays of a search, on the op's device.
class Arrays {
 public:
  template <class T>
  T* make(int64_t count) {
    return data_of<T>(tensors_.emplace_back(allocate({count, sizeof(T)}, DType::UInt8)));
  }

  // On the CPU, `values` must outlive the search.
  template <class T>
  const T* from_host(const T* values, int64_t count) {
    if (!on_cuda()) return values;
    const Tensor staged = allocate({count, sizeof(T)}, DType::UInt8, Device{});
    std::memcpy(staged.data(), values, count * sizeof(T));
    T* const copy = make<T>(count);
    tensors_.back().copy_from(staged);
    return copy;
  }

 private:
  std::vector<Tensor> tensors_;
};

// The arguments on the host, for errors. From CUDA that takes a copy.
class Structures {
 public:
  Structures(const Tensor& pos, const kernels::Clouds& clouds, const std::vector<Lattice>& lattices)
      : pos_(dense(on_host(pos), DType::Float64)), clouds_(clouds), lattices_(lattices) {}

  double fewest_pairs(double r) const {
    double sum = 0;
    for (int64_t i = 0; i < clouds_.count; ++i) {
      const Triple* atoms = data_of<Triple>(pos_) + clouds_.ptr[i];
      sum += kernels::fewest_pairs(lattice(i), atoms, clouds_.size(i), r);
    }
    return sum;
  }

  void check_near_cells() const {
    const Triple* atoms = data_of<Triple>(pos_);
    for (int64_t i = 0; i < clouds_.count; ++i) {
      for (int64_t atom = clouds_.ptr[i]; atom < clouds_.ptr[i + 1]; ++atom) {
        const Triple& at = atoms[atom];
        if (kernels::ImageBox box; kernels::find_images(lattice(i), at, 0, box)) continue;
        fail("pos holds [", at[0], ", ", at[1], ", ", at[2], "] at position ", atom,
             ", which is too far from its cell");
      }
    }
  }

 private:
  const Lattice& lattice(int64_t i) const { return lattices_[lattices_.size() == 1 ? 0 : i]; }

  Tensor pos_;
  const kernels::Clouds& clouds_;
  const std::vector<Lattice>& lattices_;
};

// Refuses a search whose images alone show it to be too large, before they are made.
void check_images(const Structures& structures, int64_t images, double r) {
  if (images < 0) structures.check_near_cells();
  check_room(r, structures.fewest_pairs(r), kBytesPerPair, " pairs");
  if (images < 0 || images > kernels::kMostImages) {
    fail("r is ", r, ", which is too large for the cell: it reaches more than ",
         kernels::kMostImages, " images of the atoms");
  }
  check_room(r, static_cast<double>(images), kBytesPerImage, " images of the atoms");
}

// It goes on only while those so far would fit, so the time to refuse follows the memory.
int64_t counted_pairs(const PeriodicSearch& search, double r) {
  for (int64_t pairs = 0;;) {
    const int64_t budget = std::max(pairs, kFewPairs);
    const int64_t more = OPWHEEL_KERNEL(count_periodic_pairs)(search, budget);
    pairs += more;
    check_room(r, static_cast<double>(pairs), kBytesPerPair, " pairs");
    if (more <= budget) return pairs;
  }
}

std::tuple<Tensor, Tensor> allocate_results(int64_t pairs) {
  return {allocate({2, pairs}, DType::Int64), allocate({pairs, 3}, DType::Int64)};
}

std::tuple<Tensor, Tensor> radius_graph_periodic(const Tensor& pos, double r, const Tensor& cell,
                                                 const OptionalTensor& pbc,
                                                 const OptionalTensor& batch) {
  check_floating("pos", pos);
  check_rank("pos", pos, 2);
  const int64_t atoms = pos.size(0);
  check_shape("pos", pos, {atoms, 3});
  check_between("the count of atoms in pos", atoms, 0, kernels::kMostImages);
  if (!(r >= 0)) fail("r must be at least 0, but is ", r);
  const OptionalTensor no_ptr;
  const CheckedClouds structures({"pos", "ptr", "batch", pos, no_ptr, batch}, DType::Float64);
  const std::vector<Lattice> lattices = checked_lattices(cell, pbc, structures, batch.has_value());
  if (atoms == 0 || r == 0) return allocate_results(0);

  const kernels::Clouds clouds = structures.for_kernel();
  Arrays arrays;
  PeriodicSearch search{};
  // No atoms are so far apart, and any lattice has too many images within it.
  search.r = std::min(r, 1e20 * kernels::kLargestLength);
  search.atom_count = atoms;
  search.structure_count = clouds.count;
  search.pos = static_cast<const Triple*>(clouds.points);
  search.ptr = arrays.from_host(clouds.ptr, clouds.count + 1);
  search.lattices = arrays.from_host(lattices.data(), lattices.size());
  search.shares_lattice = lattices.size() == 1;
  int64_t* const structure_of = arrays.make<int64_t>(atoms);
  OPWHEEL_KERNEL(index_from_pointers)(search.ptr, clouds.count, atoms, structure_of);
  search.structure_of = structure_of;

  search.boxes = arrays.make<kernels::ImageBox>(atoms);
  search.first_image = arrays.make<int64_t>(atoms + 1);
  const int64_t images = search.image_count = OPWHEEL_KERNEL(count_images)(search);
  if (images < 0 || images > kFewPairs / 4) check_images({pos, clouds, lattices}, images, r);

  search.images = arrays.make<kernels::Image>(images);
  search.homes = arrays.make<int32_t>(atoms);
  search.bins = arrays.make<kernels::Bins>(clouds.count);
  search.bucket_ptr = arrays.make<int64_t>(images + 1);
  search.coordinates = arrays.make<double>(3 * images + kernels::kSpareCoordinates);
  search.pair_counts = arrays.make<int64_t>(atoms + 1);
  OPWHEEL_KERNEL(sort_images)(search);

  const int64_t pairs = counted_pairs(search, r);
  const auto [edges, shifts] = allocate_results(pairs);
  if (pairs > 0) {
    OPWHEEL_KERNEL(write_periodic_pairs)(
        search, {pairs, data_of<int64_t>(edges), data_of<int64_t>(shifts)});
  }
  return {edges, shifts};
}

constexpr void add_ops(TableLines& table) {
  table
      .op<radius_graph_periodic>(
          "opwheel::radius_graph_periodic(Tensor pos, float r, Tensor cell, Tensor? pbc=None, "
          "Tensor? batch=None) -> (Tensor, Tensor)")
      .gives("edge_index, shifts",
             "The atoms i and j of pos [N, 3], [2, E], and the whole shifts [E, 3], for which the "
             "length of pos[j] - pos[i] + shift times cell is below r.");
}

}  // namespace

extern constexpr OpFile periodic_ops = op_file<add_ops>;

}  // namespace opwheel::ops
