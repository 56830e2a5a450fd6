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

// A block takes one direction of one example, diagonal by diagonal.
__global__ void sum_lattices(Transducer problem, Cell* cells, int64_t jobs) {
  for (const int64_t job : each_block(jobs)) {
    const TransducerLattice lattice(problem, cells, job % problem.batch.examples);
    const bool from_end = job < problem.batch.examples;
    for (int64_t diagonal = 0; diagonal < lattice.frames + lattice.count; ++diagonal) {
      const int64_t first = diagonal < lattice.frames ? 0 : diagonal - lattice.frames + 1;
      for (int64_t u = first + threadIdx.x; u <= lattice.count && u <= diagonal; u += blockDim.x) {
        lattice.sum_paths(from_end, diagonal - u, u);
      }
      __syncthreads();
    }
    if (from_end && threadIdx.x == 0) problem.costs[job] = lattice.cost();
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
