#include <algorithm>

#include "kernels/audio/transducer.h"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/entry.cuh"
#include "kernels/cuda/memory.cuh"
#include "kernels/cuda/warp.cuh"

namespace opwheel::kernels::cuda {
namespace {

// The cell that a row of the logits belongs to.
struct Row {
  __device__ Row(const Transducer& problem, Cell* cells, int64_t number)
      : lattice(problem, cells, number / (problem.batch.width + 1) / problem.batch.frames),
        t(number / lattice.pitch % problem.batch.frames),
        u(number % lattice.pitch) {}

  TransducerLattice lattice;
  int64_t t, u;
};

struct Larger {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a > b ? a : b;
  }
};

template <class T, class W = Wide<T>>
__global__ void find_steps(Transducer problem, Cell* cells) {
  const int64_t classes = problem.batch.classes;
  for (const int64_t number : each_warp(problem.cells())) {
    const Row row(problem, cells, number);
    if (!row.lattice.has(row.t, row.u)) continue;
    const T* const logits = static_cast<const T*>(problem.logits) + number * classes;
    Normaliser normaliser{};
    if (problem.normalises) {
      W largest = static_cast<W>(impossible());
      for (int64_t i = lane(); i < classes; i += kWarp) {
        largest = Larger{}(widen(logits[i]), largest);
      }
      largest = warp_reduce(largest, Larger{});
      double total = 0;
      for (int64_t i = lane(); i < classes; i += kWarp) total += exp(widen(logits[i]) - largest);
      normaliser = {largest, log(warp_reduce(total, Plus{}))};
    }
    if (lane() == 0) {
      row.lattice.set_steps(row.t, row.u, normaliser, widen(logits[row.lattice.blank]),
                            widen(logits[row.lattice.label(row.u)]));
    }
  }
}

// One direction through a lattice. It counts t and u from where it starts.
struct Sweep {
  // The steps into a cell, from the frame before and from the label before.
  struct Steps {
    double blank, label;
    double beside;  // the sum at the label before, if that is asked for
  };

  __device__ Cell& at(int64_t t, int64_t u) const {
    return from_end ? lattice.at(lattice.frames - 1 - t, lattice.count - u) : lattice.at(t, u);
  }
  __device__ double& sum_at(int64_t t, int64_t u) const {
    return from_end ? at(t, u).from : at(t, u).to;
  }
  __device__ Steps steps(int64_t t, int64_t u, bool with_beside) const {
    if (t < 0 || t >= lattice.frames || u > lattice.count) return {};
    const int back = from_end ? 0 : 1;
    return {t < back ? 0 : at(t - back, u).blank, u < back ? 0 : at(t, u - back).label,
            with_beside && u > 0 ? sum_at(t, u - 1) : 0};
  }

  TransducerLattice lattice;
  bool from_end;
};

// A block takes one direction of one example. Each thread goes through the frames of one label, a
// step behind its neighbour, and fetches the next step meanwhile.
__global__ void sum_lattices(Transducer problem, Cell* cells, int64_t jobs) {
  __shared__ double handed[2][kBlock];
  for (const int64_t job : each_block(jobs)) {
    const Sweep sweep{{problem, cells, job % problem.batch.examples}, job < problem.batch.examples};
    const int64_t frames = sweep.lattice.frames, count = sweep.lattice.count, own = threadIdx.x;
    for (int64_t first = 0; first <= count; first += blockDim.x) {
      const int64_t u = first + own;
      const int64_t diagonals = frames + std::min<int64_t>(count - first, blockDim.x - 1);
      double sum = 0;
      Sweep::Steps next = sweep.steps(-own, u, own == 0);
      for (int64_t diagonal = 0; diagonal < diagonals; ++diagonal) {
        const int64_t t = diagonal - own;
        const Sweep::Steps steps = next;
        next = sweep.steps(t + 1, u, own == 0);
        if (t >= 0 && t < frames && u <= count) {
          const double beside = own == 0 ? steps.beside : handed[diagonal % 2][own - 1];
          sum = add_logs(t > 0 || u == 0 ? sum + steps.blank : impossible(),
                         u > 0 ? beside + steps.label : impossible());
          handed[1 - diagonal % 2][own] = sweep.sum_at(t, u) = sum;
        }
        __syncthreads();
      }
    }
    if (sweep.from_end && own == 0) problem.costs[job] = sweep.lattice.cost();
  }
}

template <class T, class W = Wide<T>>
__global__ void write_gradient(Transducer problem, Cell* cells) {
  const int64_t classes = problem.batch.classes;
  for (const int64_t number : each_warp(problem.cells())) {
    const Row row(problem, cells, number);
    const T* const logits = static_cast<const T*>(problem.logits) + number * classes;
    T* const out = static_cast<T*>(problem.gradient) + number * classes;
    if (!row.lattice.has(row.t, row.u)) {
      for (int64_t i = lane(); i < classes; i += kWarp) out[i] = narrow<T>(0);
      continue;
    }
    const RowGradient own = row.lattice.gradient(problem, row.t, row.u);
    const W largest = row.lattice.at(row.t, row.u).normaliser.largest;
    const W weight = own.weight, clamp = own.clamp, scale = own.scale;
    for (int64_t i = lane(); i < classes; i += kWarp) {
      W element = 0;
      if (problem.normalises) {
        element = exp(widen(logits[i]) - largest) * weight;
        element = (element > clamp ? clamp : element) * scale;
      }
      if (i == row.lattice.blank) element = static_cast<W>(own.at_blank);
      if (i == own.label) element = static_cast<W>(own.at_label);
      out[i] = narrow<T>(element);
    }
  }
}

}  // namespace

void transducer_loss(const Transducer& problem) {
  const Scratch<Cell> cells(problem.cells());
  const int64_t jobs = problem.batch.examples * (problem.gradient ? 2 : 1);
  const int threads = std::min<int64_t>(divide_up(problem.batch.width + 1, kWarp) * kWarp, kBlock);
  visit_floating(problem.dtype, [&](auto element) {
    using T = decltype(element);
    launch_warps(find_steps<T>, problem.cells(), problem, cells.get());
    launch_blocks(sum_lattices, jobs, threads, problem, cells.get(), jobs);
    if (problem.gradient) launch_warps(write_gradient<T>, problem.cells(), problem, cells.get());
  });
}
OPWHEEL_CUDA_TWIN(transducer_loss);

}  // namespace opwheel::kernels::cuda
