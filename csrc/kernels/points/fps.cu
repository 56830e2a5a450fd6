// Each sample needs the one before it, so a cloud is one block's work: in its registers if it fits,
// in a tree if boxes can prune, and else by passes over memory. Where a pass would keep one block
// long, it is spread over many, with a launch for each sample, since blocks cannot wait for each
// other.
#include <algorithm>
#include <vector>

#include "kernels/common/random.h"
#include "kernels/points/clouds.cuh"
#include "kernels/points/fps.h"
#include "kernels/points/furthest.cuh"
#include "kernels/points/upload.cuh"

namespace opwheel::kernels::cuda {
namespace {

constexpr int kLargestBlock = 1024;

struct Job {
  int64_t begin, end;  // of the cloud
  int64_t start;       // its first sample
  int64_t count;
  int64_t* out;
};

constexpr int kDimsInRegisters = 3;
constexpr int kThreadsWithRegisters = 512;
template <class T>
constexpr int kPointsInRegisters = 64 / sizeof(T);

// Missing coordinates are 0, which changes no sum.
template <class T>
__global__ void __launch_bounds__(kThreadsWithRegisters)
    sample_in_registers(const Job* jobs, int64_t count, const T* points, int dims) {
  constexpr int P = kPointsInRegisters<T>, D = kDimsInRegisters;
  for (const int64_t item : each_block(count)) {
    const Job job = jobs[item];
    const T* const cloud = points + job.begin * dims;
    const int size = static_cast<int>(job.end - job.begin), threads = blockDim.x;
    T own[P][D], distances[P];
    OPWHEEL_CUDA_UNROLL
    for (int p = 0; p < P; ++p) {
      const int place = p * threads + threadIdx.x;
      distances[p] = place < size ? kInfinity<T> : -1;
      OPWHEEL_CUDA_UNROLL
      for (int d = 0; d < D; ++d)
        own[p][d] = place < size && d < dims ? cloud[place * dims + d] : 0;
    }
    int sample = static_cast<int>(job.start - job.begin);
    for (int64_t step = 0;;) {
      if (threadIdx.x == 0) job.out[step] = job.begin + sample;
      if (++step == job.count) break;
      T at[D], largest = -1;
      int furthest = 0;
      OPWHEEL_CUDA_UNROLL
      for (int d = 0; d < D; ++d) at[d] = d < dims ? cloud[sample * dims + d] : 0;
      OPWHEEL_CUDA_UNROLL
      for (int p = 0; p < P; ++p) {
        if (p * threads >= size) break;
        T sum = 0;
        OPWHEEL_CUDA_UNROLL
        for (int d = 0; d < D; ++d) sum += (own[p][d] - at[d]) * (own[p][d] - at[d]);
        if (sum < distances[p]) distances[p] = sum;
        if (distances[p] > largest) largest = distances[p], furthest = p;
      }
      sample =
          static_cast<int>(furthest_in_block<T>({largest, furthest * threads + threadIdx.x}).id);
    }
  }
}

// Gives a point's distance to the samples, now that there is one more.
template <class T>
__device__ T keep_nearer(T fresh, T* known, bool is_first) {
  if (is_first || fresh < *known) return *known = fresh;
  return *known;
}

// A sample changes only the boxes that are nearer to it than their furthest point is to the earlier
// samples. Each place of this state belongs to one thread, and the first sample fills them all.
template <class T>
struct InTree {
  Tree<T> tree;
  const T* points;
  T* distances;
  // Of the boxes of levels 1 and 2. Two clouds may share a box, so each job adds its own number.
  Point<T>*of_leaf, *of_branch;
};

template <class T>
class TreeUpdate {
 public:
  __device__ TreeUpdate(const InTree<T>& state, const Job& job, int64_t number, int64_t sample,
                        bool is_first)
      : state_(state),
        job_(job),
        number_(number),
        sample_(state.points + sample * state.tree.points.dims),
        is_first_(is_first) {}

  // Gives the furthest point of the thread's branches. Neighbouring ones change together, so they
  // go to different warps.
  __device__ Point<T> run() const {
    const int64_t warps = blockDim.x / kWarp, last = (job_.end - 1) >> 2 * kLevelBits;
    Point<T> furthest = Point<T>::none();
    for (int64_t first = (job_.begin >> 2 * kLevelBits) + threadIdx.x / kWarp; first <= last;
         first += blockDim.x) {
      furthest.take_if_further(update_boxes<2>(first, warps));
    }
    return furthest;
  }

 private:
  template <int kLevel>
  __device__ bool is_in_cloud(int64_t node) const {
    return node >= job_.begin >> kLevel * kLevelBits &&
           node <= (job_.end - 1) >> kLevel * kLevelBits;
  }

  // Each lane has one of the nodes first, first + step, ..., and gets its furthest point.
  template <int kLevel>
  __device__ Point<T> update_boxes(int64_t first, int64_t step) const {
    const int64_t node = first + lane() * step, box = state_.tree.levels.first_box(kLevel) + node;
    Point<T>* const known = (kLevel == 1 ? state_.of_leaf : state_.of_branch) + number_;
    Point<T> furthest = Point<T>::none();
    bool changes = is_in_cloud<kLevel>(node);
    if (changes && !is_first_) {
      furthest = known[node];
      changes = state_.tree.squared_distance_to_box(box, sample_) < furthest.distance;
    }
    for (unsigned left = ballot(changes); left; left &= left - 1) {
      const int owner = __ffs(left) - 1;
      const int64_t first_child = (first + owner * step) * kWarp;
      Point<T> found;
      if constexpr (kLevel == 1) {
        found = furthest_in_warp(update_point(first_child + lane()));
      } else {
        found = furthest_in_warp(update_boxes<kLevel - 1>(first_child, 1));
      }
      if (lane() == owner) furthest = found;
    }
    if (changes) known[node] = furthest;
    return furthest;
  }

  __device__ Point<T> update_point(int64_t place) const {
    if (!is_in_cloud<0>(place)) return Point<T>::none();
    const int64_t id = state_.tree.ids[place];
    const T fresh = state_.tree.points.squared_distance(place, sample_);
    return {keep_nearer(fresh, state_.distances + place, is_first_), id};
  }

  const InTree<T>& state_;
  const Job& job_;
  int64_t number_;
  const T* sample_;
  bool is_first_;
};

constexpr int kThreadsInTree = 512;

template <class T>
__global__ void __launch_bounds__(kThreadsInTree, 1)
    sample_in_tree(const Job* jobs, int64_t count, InTree<T> state) {
  for (const int64_t item : each_block(count)) {
    const Job job = jobs[item];
    for (int64_t step = 0, sample = job.start;;) {
      if (threadIdx.x == 0) job.out[step] = sample;
      if (++step == job.count) break;
      sample = furthest_in_block(TreeUpdate<T>(state, job, item, sample, step == 1).run()).id;
    }
  }
}

template <class T>
struct InMemory {
  const T* points;
  Columns<T> columns;
  T* distances;

  // Takes a sample into account for the thread's points, and gives the furthest of them.
  __device__ Point<T> update(int64_t sample, bool is_first, Strided ids) const {
    Point<T> furthest = Point<T>::none();
    for (const int64_t id : ids) {
      const T fresh = columns.squared_distance(id, points + sample * columns.dims);
      const T distance = keep_nearer(fresh, distances + id, is_first);
      if (distance > furthest.distance) furthest = {distance, id};
    }
    return furthest;
  }
};

template <class T>
__global__ void __launch_bounds__(kLargestBlock, 1)
    sample_in_memory(const Job* jobs, int64_t count, InMemory<T> memory) {
  for (const int64_t item : each_block(count)) {
    const Job job = jobs[item];
    const Strided ids{job.begin + threadIdx.x, blockDim.x, job.end};
    for (int64_t step = 0, sample = job.start;;) {
      if (threadIdx.x == 0) job.out[step] = sample;
      if (++step == job.count) break;
      sample = furthest_in_block(memory.update(sample, step == 1, ids)).id;
    }
  }
}

// Every block finds the sample among the furthest points of the last step's tiles, [jobs, tiles],
// and gives that of its own tile.
template <class T>
__global__ void sample_once(const Job* jobs, int64_t count, int tiles, int64_t step,
                            InMemory<T> memory, const Point<T>* before, Point<T>* after) {
  for (const int64_t item : each_block(count * tiles)) {
    const Job job = jobs[item / tiles];
    const int64_t tile = item % tiles;
    if (step >= job.count) continue;
    int64_t sample = job.start;
    if (step > 0) {
      Point<T> own = Point<T>::none();
      for (int i = threadIdx.x; i < tiles; i += kBlock)
        own.take_if_further(before[item - tile + i]);
      sample = furthest_in_block(own).id;
    }
    if (tile == 0 && threadIdx.x == 0) job.out[step] = sample;
    if (step + 1 == job.count) continue;
    const Strided ids{job.begin + tile * kBlock + threadIdx.x, int64_t{tiles} * kBlock, job.end};
    const Point<T> furthest = furthest_in_block(memory.update(sample, step == 0, ids));
    if (threadIdx.x == 0) after[item] = furthest;
  }
}

// See Note [Repeated samples]. `is_taken` starts as false.
__global__ void replace_repeats(const Job* jobs, int64_t count, bool* is_taken) {
  for (const int64_t item : each_block(count)) {
    const Job job = jobs[item];
    if (job.out[job.count - 1] != job.begin) continue;
    int64_t others = 0;
    for (int64_t step = threadIdx.x; step < job.count; step += kBlock) {
      if (job.out[step] == job.begin) continue;
      is_taken[job.out[step]] = true;
      ++others;
    }
    int64_t filled = block_reduce(others, Plus{}) + 1;
    for (int64_t first = job.begin + 1; filled < job.count; first += kBlock) {
      const int64_t id = first + threadIdx.x;
      const bool is_left = id < job.end && !is_taken[id];
      const Scanned<int> left = block_scan<int>(is_left);
      if (is_left && filled + left.before < job.count) job.out[filled + left.before] = id;
      filled += left.total;
    }
  }
}

// Clouds that one kernel takes.
struct Jobs {
  void add(const Job& job) {
    all.push_back(job);
    largest = std::max(largest, job.end - job.begin);
    most_samples = std::max(most_samples, job.count);
  }
  int64_t count() const { return all.size(); }
  Scratch<Job> on_device() const { return upload(all.data(), count()); }
  int threads(int points_per_thread, int most) const {
    return static_cast<int>(
        std::min<int64_t>(divide_up(largest, points_per_thread * kWarp) * kWarp, most));
  }

  std::vector<Job> all;
  int64_t largest = 0, most_samples = 0;
};

// It takes enough samples to repay the sort, and the first few, which change nearly every box.
bool tree_pays(int64_t size, int64_t dims, int64_t samples) {
  return dims >= 1 && dims <= 4 && size > 4096 && samples >= std::max<int64_t>(256, size / 128);
}

template <class T>
void prune(const Jobs& jobs, const Clouds& clouds) {
  const BoxTree boxes(clouds, upload(clouds.ptr, clouds.count + 1).get());
  const Tree<T> tree = boxes.view<T>();
  const Scratch<T> distances(tree.levels.size(0));
  const Scratch<Point<T>> of_leaf(tree.levels.size(1) + jobs.count()),
      of_branch(tree.levels.size(2) + jobs.count());
  const InTree<T> state{tree, static_cast<const T*>(clouds.points), distances.get(), of_leaf.get(),
                        of_branch.get()};
  launch_blocks(sample_in_tree<T>, jobs.count(), jobs.threads(2 * kWarp, kThreadsInTree),
                jobs.on_device().get(), jobs.count(), state);
}

template <class T>
void spread(const Jobs& jobs, const InMemory<T>& memory) {
  constexpr int64_t kValuesPerTile = 16 * kBlock, kEnoughBlocks = 512;
  const int64_t tiles =
      std::min({divide_up(jobs.largest * memory.columns.dims, kValuesPerTile),
                divide_up(jobs.largest, kBlock), divide_up(kEnoughBlocks, jobs.count())});
  const int64_t blocks = jobs.count() * tiles;
  const Scratch<Job> on_device = jobs.on_device();
  const Scratch<Point<T>> furthest(2, blocks);
  Point<T>*before = furthest.get(), *after = before + blocks;
  for (int64_t step = 0; step < jobs.most_samples; ++step, std::swap(before, after)) {
    launch_blocks(sample_once<T>, blocks, kBlock, on_device.get(), jobs.count(), tiles, step,
                  memory, before, after);
  }
}

Jobs jobs_for(const Clouds& clouds, const int64_t* out_ptr, const uint64_t* seed, int64_t* out) {
  Jobs jobs;
  for (int64_t cloud = 0; cloud < clouds.count; ++cloud) {
    const int64_t count = out_ptr[cloud + 1] - out_ptr[cloud];
    if (count == 0) continue;
    const int64_t begin = clouds.ptr[cloud], size = clouds.size(cloud);
    const int64_t start = begin + (seed ? Random(*seed, cloud).below(size) : 0);
    jobs.add({begin, begin + size, start, count, out + out_ptr[cloud]});
  }
  return jobs;
}

template <class T>
void sample_all(const Clouds& clouds, const Jobs& every) {
  // One block reads this many in about the time of a launch.
  constexpr int64_t kMostValuesForBlock = 1 << 16;
  // So many clouds fill the device with a block each.
  constexpr int64_t kEnoughClouds = 64;
  Jobs resident, pruned, medium, large;
  for (const Job& job : every.all) {
    const int64_t size = job.end - job.begin;
    const bool fits =
        clouds.dims <= kDimsInRegisters && size <= kThreadsWithRegisters * kPointsInRegisters<T>;
    Jobs& jobs = fits                                        ? resident
                 : tree_pays(size, clouds.dims, job.count)   ? pruned
                 : size * clouds.dims <= kMostValuesForBlock ? medium
                                                             : large;
    jobs.add(job);
  }
  if (large.count() >= kEnoughClouds) {
    for (const Job& job : std::exchange(large, {}).all) medium.add(job);
  }

  launch_blocks(sample_in_registers<T>, resident.count(),
                resident.threads(4, kThreadsWithRegisters), resident.on_device().get(),
                resident.count(), clouds.points, clouds.dims);
  if (pruned.count() > 0) prune<T>(pruned, clouds);
  if (medium.count() + large.count() == 0) return;
  const PointColumns columns(clouds);
  const Scratch<T> distances(clouds.ptr[clouds.count]);
  const InMemory<T> memory{static_cast<const T*>(clouds.points), columns.view<T>(),
                           distances.get()};
  launch_blocks(sample_in_memory<T>, medium.count(), medium.threads(1, kLargestBlock),
                medium.on_device().get(), medium.count(), memory);
  if (large.count() > 0) spread(large, memory);
}

}  // namespace

void fps(const Clouds& clouds, const int64_t* out_ptr, const uint64_t* seed, int64_t* out) {
  const Jobs jobs = jobs_for(clouds, out_ptr, seed, out);
  if (jobs.count() == 0) return;
  visit_wide_floating(clouds.dtype,
                      [&](auto element) { sample_all<decltype(element)>(clouds, jobs); });
  const Scratch<bool> is_taken(clouds.ptr[clouds.count]);
  cuda::fill_zero(is_taken.get(), clouds.ptr[clouds.count] * sizeof(bool));
  launch_blocks(replace_repeats, jobs.count(), kBlock, jobs.on_device().get(), jobs.count(),
                is_taken.get());
}
OPWHEEL_CUDA_TWIN(fps);

}  // namespace opwheel::kernels::cuda
