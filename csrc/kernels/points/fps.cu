// Each sample needs the one before it, so a cloud is one block's work: in its registers if it fits,
// and else in memory. A cloud that would keep one block long is spread over many, with a launch for
// each sample, since blocks cannot wait for each other.
#include <algorithm>
#include <vector>

#include "kernels/common/random.h"
#include "kernels/cuda/warp.cuh"
#include "kernels/points/clouds.cuh"
#include "kernels/points/fps.h"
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

template <class T>
struct Point {
  T distance;  // to the nearest sample
  int64_t id;

  __device__ static Point none() { return {-1, 0}; }

  // The lowest id wins a tie.
  __device__ void take_if_further(Point other) {
    if (other.distance > distance || (other.distance == distance && other.id < id)) *this = other;
  }
};

// Gives every thread of the block the furthest of their points. This is what a sample waits for, so
// it shuffles ids only on a tie, and takes turns between two buffers to save a barrier.
template <class T>
class Contest {
 public:
  __device__ Point<T> furthest(Point<T> own) {
    __shared__ Point<T> of_warp[2][kLargestBlock / kWarp];
    Point<T>* const winners = of_warp[turn_ ^= 1];
    const T largest = warp_reduce(own.distance, [](T a, T b) { return a > b ? a : b; });
    bool wins = own.distance == largest;
    if (const unsigned ties = ballot(wins); ties & (ties - 1)) {
      own.id = warp_reduce(wins ? own.id : INT64_MAX,
                           [](int64_t a, int64_t b) { return a < b ? a : b; });
      wins = lane() == 0;
    }
    if (wins) winners[threadIdx.x / kWarp] = {largest, own.id};
    __syncthreads();
    Point<T> best = winners[0];
    OPWHEEL_CUDA_UNROLL_4
    for (unsigned warp = 1; warp < blockDim.x / kWarp; ++warp) best.take_if_further(winners[warp]);
    return best;
  }

 private:
  int turn_ = 0;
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
  Contest<T> contest;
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
      sample = static_cast<int>(contest.furthest({largest, furthest * threads + threadIdx.x}).id);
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
      const T known = is_first ? kInfinity<T> : distances[id];
      const T fresh = columns.squared_distance(id, points + sample * columns.dims);
      if (is_first || fresh < known) distances[id] = fresh;
      const T distance = fresh < known ? fresh : known;
      if (distance > furthest.distance) furthest = {distance, id};
    }
    return furthest;
  }
};

template <class T>
__global__ void __launch_bounds__(kLargestBlock)
    sample_in_memory(const Job* jobs, int64_t count, InMemory<T> memory) {
  Contest<T> contest;
  for (const int64_t item : each_block(count)) {
    const Job job = jobs[item];
    const Strided ids{job.begin + threadIdx.x, blockDim.x, job.end};
    for (int64_t step = 0, sample = job.start;;) {
      if (threadIdx.x == 0) job.out[step] = sample;
      if (++step == job.count) break;
      sample = contest.furthest(memory.update(sample, step == 1, ids)).id;
    }
  }
}

// Every block finds the sample among the furthest points of the last step's tiles, [jobs, tiles],
// and gives that of its own tile.
template <class T>
__global__ void sample_once(const Job* jobs, int64_t count, int tiles, int64_t step,
                            InMemory<T> memory, const Point<T>* before, Point<T>* after) {
  Contest<T> contest;
  for (const int64_t item : each_block(count * tiles)) {
    const Job job = jobs[item / tiles];
    const int64_t tile = item % tiles;
    if (step >= job.count) continue;
    int64_t sample = job.start;
    if (step > 0) {
      Point<T> own = Point<T>::none();
      for (int i = threadIdx.x; i < tiles; i += kBlock)
        own.take_if_further(before[item - tile + i]);
      sample = contest.furthest(own).id;
    }
    if (tile == 0 && threadIdx.x == 0) job.out[step] = sample;
    if (step + 1 == job.count) continue;
    const Strided ids{job.begin + tile * kBlock + threadIdx.x, int64_t{tiles} * kBlock, job.end};
    const Point<T> furthest = contest.furthest(memory.update(sample, step == 0, ids));
    if (threadIdx.x == 0) after[item] = furthest;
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

template <class T>
void sample_all(const Clouds& clouds, const int64_t* out_ptr, const uint64_t* seed, int64_t* out) {
  // One block reads this many in about the time of a launch.
  constexpr int64_t kMostValuesForBlock = 1 << 16;
  // So many clouds fill the device with a block each.
  constexpr int64_t kEnoughClouds = 64;
  Jobs small, medium, large;
  for (int64_t cloud = 0; cloud < clouds.count; ++cloud) {
    const int64_t count = out_ptr[cloud + 1] - out_ptr[cloud];
    if (count == 0) continue;
    const int64_t begin = clouds.ptr[cloud], size = clouds.size(cloud);
    const int64_t start = begin + (seed ? Random(*seed, cloud).below(size) : 0);
    const bool fits =
        clouds.dims <= kDimsInRegisters && size <= kThreadsWithRegisters * kPointsInRegisters<T>;
    Jobs& jobs = fits ? small : size * clouds.dims <= kMostValuesForBlock ? medium : large;
    jobs.add({begin, begin + size, start, count, out + out_ptr[cloud]});
  }
  if (large.count() >= kEnoughClouds) {
    for (const Job& job : std::exchange(large, {}).all) medium.add(job);
  }

  launch_blocks(sample_in_registers<T>, small.count(), small.threads(4, kThreadsWithRegisters),
                small.on_device().get(), small.count(), clouds.points, clouds.dims);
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
  visit_wide_floating(clouds.dtype, [&](auto element) {
    sample_all<decltype(element)>(clouds, out_ptr, seed, out);
  });
}
OPWHEEL_CUDA_TWIN(fps);

}  // namespace opwheel::kernels::cuda
