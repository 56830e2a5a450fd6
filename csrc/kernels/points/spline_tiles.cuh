// A tile of a matrix product whose operands are gathered, for a block of kTileThreads threads.
#pragma once

#include <cmath>

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/warp.cuh"

namespace opwheel::kernels::cuda {

constexpr int kTile = 32;
// A thread holds kPatch rows by kPatch columns, and kLanesPerRow neighbours hold whole rows.
constexpr int kPatch = 4;
constexpr int kLanesPerRow = kTile / kPatch;
constexpr int kTileThreads = kLanesPerRow * kLanesPerRow;

template <class T>
struct ProductTile {
  // A thread's columns lie apart, so that neighbours write neighbouring elements.
  __device__ static int row(int r) { return threadIdx.x / kLanesPerRow * kPatch + r; }
  __device__ static int column(int c) { return threadIdx.x % kLanesPerRow + c * kLanesPerRow; }

  // Adds left(row, k) * right(k, column) for each k below `depth`. Both give 0 outside their
  // matrix. In memory `right` runs along its columns, and `left` along k or else along its rows.
  template <bool LeftRunsAlongDepth, class Left, class Right>
  __device__ void add(int64_t depth, Left left, Right right) {
    constexpr int kStep = 16;
    // The spare pack spreads a column of `lefts` over the banks.
    __shared__ Pack<T, kPatch> lefts[kStep][kLanesPerRow + 1], rights[kStep][kLanesPerRow];
    for (int64_t first = 0; first < depth; first += kStep) {
      OPWHEEL_CUDA_UNROLL_4
      for (int turn = 0; turn < kStep * kTile / kTileThreads; ++turn) {
        const unsigned i = turn * kTileThreads + threadIdx.x;
        const int k = i / kTile, across = i % kTile;
        const int left_k = LeftRunsAlongDepth ? i % kStep : k;
        const int left_row = LeftRunsAlongDepth ? i / kStep : across;
        lefts[left_k][left_row / kPatch].at[left_row % kPatch] =
            first + left_k < depth ? left(left_row, first + left_k) : 0;
        rights[k][across % kLanesPerRow].at[across / kLanesPerRow] =
            first + k < depth ? right(first + k, across) : 0;
      }
      __syncthreads();
      OPWHEEL_CUDA_UNROLL_4
      for (int k = 0; k < kStep; ++k) {
        add_outer_product(lefts[k][threadIdx.x / kLanesPerRow],
                          rights[k][threadIdx.x % kLanesPerRow]);
      }
      __syncthreads();
    }
  }

  __device__ void add_outer_product(Pack<T, kPatch> left, Pack<T, kPatch> right) {
    OPWHEEL_CUDA_UNROLL
    for (int r = 0; r < kPatch; ++r) {
      OPWHEEL_CUDA_UNROLL
      for (int c = 0; c < kPatch; ++c) sums[r][c] = std::fma(left.at[r], right.at[c], sums[r][c]);
    }
  }

  T sums[kPatch][kPatch] = {};
};

}  // namespace opwheel::kernels::cuda
