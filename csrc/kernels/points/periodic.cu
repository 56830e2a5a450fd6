#include "kernels/common/indices.cuh"
#include "kernels/cuda/memory.cuh"
#include "kernels/cuda/sort.cuh"
#include "kernels/cuda/warp.cuh"
#include "kernels/points/periodic_steps.h"

namespace opwheel::kernels::cuda {
namespace {

using Counter = unsigned long long;

__global__ void count_for_atoms(PeriodicSearch search, int* failed) {
  for (const int64_t atom : each_thread(search.atom_count)) {
    const int64_t count = search.first_image[atom] = image_count_of(search, atom);
    if (count == 0) atomicOr(failed, 1);
  }
}

__global__ void list_for_atoms(PeriodicSearch search, ListedImages listed, double* errors) {
  for (const int64_t atom : each_thread(search.atom_count)) {
    errors[atom] = list_images(search, atom, listed);
    search.pair_counts[atom] = -1;
  }
}

__global__ void lay_out_structures(PeriodicSearch search, const double* errors) {
  const auto larger = [](double a, double b) { return a > b ? a : b; };
  for (const int64_t i : each_warp(search.structure_count)) {
    double worst = 0;
    OPWHEEL_CUDA_UNROLL_4
    for (int64_t atom = search.ptr[i] + lane(); atom < search.ptr[i + 1]; atom += kWarp) {
      worst = larger(worst, errors[atom]);
    }
    worst = warp_reduce(worst, larger);
    if (lane() == 0) search.bins[i] = lay_out_bins(search, i, worst);
  }
}

__global__ void find_buckets(PeriodicSearch search, ListedImages listed) {
  for (const int64_t number : each_thread(search.image_count)) find_bucket(search, listed, number);
}

__global__ void place_positions(PeriodicSearch search, ListedImages listed, const int64_t* order) {
  for (const int64_t place : each_thread(search.image_count))
    place_position(search, listed, order[place], place);
}

__global__ void place_images(PeriodicSearch search, ListedImages listed, const int64_t* order) {
  for (const int64_t place : each_thread(search.image_count))
    place_image(search, listed, order[place], place);
}

// A warp calls `take(rank, place)` for each neighbour of an atom, in any order, and gets their
// count.
template <class Take>
__device__ int64_t find_neighbors(const PeriodicSearch& search, int64_t atom, const Take& take) {
  const Bins bins = bins_of(search, atom);
  const int64_t home = search.homes[atom];
  int64_t count = 0;
  for_each_run(search, bins, bin_of(bins, position_at(search, home)), [&](Run run) {
    for (int64_t first = run.begin; first < run.end; first += kWarp) {
      const int64_t place = first + lane();
      const bool is_pair = place < run.end && place != home && is_near(search, bins, home, place);
      const unsigned pairs = ballot(is_pair);
      if (is_pair) take(count + rank_in(pairs), place);
      count += __popc(pairs);
    }
  });
  return count;
}

__global__ void count_neighbors(PeriodicSearch search, Counter budget, Counter* sum) {
  for (const int64_t atom : each_warp(search.atom_count)) {
    const bool is_due =
        lane() == 0 && search.pair_counts[atom] < 0 && atomicAdd(sum, Counter{0}) <= budget;
    if (!ballot(is_due)) continue;
    const int64_t count = find_neighbors(search, atom, [](int64_t, int64_t) {});
    if (lane() == 0) {
      search.pair_counts[atom] = count;
      atomicAdd(sum, static_cast<Counter>(count));
    }
  }
}

// A key is an atom, above the `bits` of its neighbour's number. A value is that neighbour's place.
__global__ void list_pairs(PeriodicSearch search, int bits, SortedPairs unsorted) {
  for (const int64_t atom : each_warp(search.atom_count)) {
    const int64_t first = search.pair_counts[atom];
    find_neighbors(search, atom, [&](int64_t rank, int64_t place) {
      unsorted.keys[first + rank] =
          static_cast<uint64_t>(atom << bits | search.images[place].number);
      unsorted.values[first + rank] = place;
    });
  }
}

// The rows of the edges hold the keys and the values.
__global__ void unpack_pairs(PeriodicSearch search, int bits, PeriodicPairs out) {
  for (const int64_t pair : each_thread(out.count)) {
    const Image home = search.images[search.homes[out.edges[pair] >> bits]];
    write_pair(home, search.images[out.edges[out.count + pair]], pair, out);
  }
}

}  // namespace

int64_t count_images(const PeriodicSearch& search) {
  const Scratch<int> failed(1);
  fill_zero(failed.get(), sizeof(int));
  launch_threads(count_for_atoms, search.atom_count, search, failed.get());
  prefix_sums(search.first_image, search.atom_count, search.first_image);
  return read(failed.get()) ? -1 : read(search.first_image + search.atom_count);
}
OPWHEEL_CUDA_TWIN(count_images);

void sort_images(const PeriodicSearch& search) {
  const int64_t images = search.image_count;
  const Scratch<Image> unsorted(images);
  const Scratch<int32_t> homes(search.atom_count);
  const ListedImages listed = listed_in(search, unsorted.get(), homes.get());
  const Scratch<double> errors(search.atom_count);
  const Scratch<int64_t> order(images);
  launch_threads(list_for_atoms, search.atom_count, search, listed, errors.get());
  launch_warps(lay_out_structures, search.structure_count, search, errors.get());
  launch_threads(find_buckets, images, search, listed);
  sort_by_group(listed.buckets, images, images, search.bucket_ptr, order.get());
  launch_threads(place_positions, images, search, listed, order.get());
  launch_threads(place_images, images, search, listed, order.get());
}
OPWHEEL_CUDA_TWIN(sort_images);

int64_t count_periodic_pairs(const PeriodicSearch& search, int64_t budget) {
  const Scratch<Counter> sum(1);
  fill_zero(sum.get(), sizeof(Counter));
  launch_warps(count_neighbors, search.atom_count, search, budget, sum.get());
  return static_cast<int64_t>(read(sum.get()));
}
OPWHEEL_CUDA_TWIN(count_periodic_pairs);

void write_periodic_pairs(const PeriodicSearch& search, const PeriodicPairs& out) {
  prefix_sums(search.pair_counts, search.atom_count, search.pair_counts);
  const int bits = bits_below(search.image_count);
  // The results' memory serves the sort until they are written.
  const auto [pairs, edges, shifts] = out;
  const SortedPairs unsorted{reinterpret_cast<uint64_t*>(shifts), shifts + pairs};
  launch_warps(list_pairs, search.atom_count, search, bits, unsorted);
  stable_sort(unsorted.keys, unsorted.values, pairs, bits + bits_below(search.atom_count),
              {reinterpret_cast<uint64_t*>(edges), edges + pairs});
  launch_threads(unpack_pairs, pairs, search, bits, out);
}
OPWHEEL_CUDA_TWIN(write_periodic_pairs);

}  // namespace opwheel::kernels::cuda
