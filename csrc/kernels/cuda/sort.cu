#include <algorithm>

#include "kernels/cuda/memory.cuh"
#include "kernels/cuda/sort.cuh"
#include "kernels/cuda/warp.cuh"

namespace opwheel::kernels::cuda {
namespace {

constexpr int kValuesPerThread = 4;
constexpr int64_t kScanTile = kBlock * kValuesPerThread;

__global__ void sum_tiles(const int64_t* values, int64_t count, int64_t tiles, int64_t* totals) {
  for (const int64_t tile : each_block(tiles)) {
    int64_t sum = 0;
    for (int64_t i = tile * kScanTile + threadIdx.x; i < (tile + 1) * kScanTile; i += kBlock) {
      if (i < count) sum += values[i];
    }
    sum = block_reduce(sum, Plus{});
    if (threadIdx.x == 0) totals[tile] = sum;
  }
}

__global__ void scan_tiles(const int64_t* values, int64_t count, int64_t tiles,
                           const int64_t* before_tile, int64_t* sums) {
  for (const int64_t tile : each_block(tiles)) {
    const int64_t first = tile * kScanTile + threadIdx.x * kValuesPerThread;
    int64_t own[kValuesPerThread], sum = 0;
    OPWHEEL_CUDA_UNROLL
    for (int i = 0; i < kValuesPerThread; ++i) {
      sum += own[i] = first + i < count ? values[first + i] : 0;
    }
    sum = block_scan(sum).before + (before_tile ? before_tile[tile] : 0);
    OPWHEEL_CUDA_UNROLL
    for (int i = 0; i < kValuesPerThread; ++i) {
      if (first + i <= count) sums[first + i] = sum;
      sum += own[i];
    }
  }
}

// Each pass of the sort places the keys by one digit. A warp takes a tile of them, in order.
constexpr int kMostDigitBits = 8;
constexpr int kKeysPerLane = 16;
constexpr int64_t kSortTile = kWarp * kKeysPerLane;

struct Pass {
  const uint64_t* keys;
  const int64_t* values;
  int64_t count, tiles;
  int shift, bits;
  int64_t* table;  // [digits, tiles]: first counts, and then where each tile's keys go

  OPWHEEL_PORTABLE int digits() const { return 1 << bits; }
  __device__ int digit_of(uint64_t key) const { return (key >> shift) & (digits() - 1); }
};

__global__ void count_digits(Pass pass) {
  __shared__ int counts_of_warp[kWarpsPerBlock][1 << kMostDigitBits];
  int* const counts = counts_of_warp[threadIdx.x / kWarp];
  for (const int64_t tile : each_warp(pass.tiles)) {
    for (int digit = lane(); digit < pass.digits(); digit += kWarp) counts[digit] = 0;
    __syncwarp();
    OPWHEEL_CUDA_UNROLL_4
    for (int step = 0; step < kKeysPerLane; ++step) {
      const int64_t i = tile * kSortTile + step * kWarp + lane();
      if (i < pass.count) atomicAdd(&counts[pass.digit_of(pass.keys[i])], 1);
    }
    __syncwarp();
    for (int digit = lane(); digit < pass.digits(); digit += kWarp) {
      pass.table[digit * pass.tiles + tile] = counts[digit];
    }
  }
}

__global__ void place_keys(Pass pass, SortedPairs placed) {
  __shared__ int64_t next_of_warp[kWarpsPerBlock][1 << kMostDigitBits];
  int64_t* const next = next_of_warp[threadIdx.x / kWarp];
  for (const int64_t tile : each_warp(pass.tiles)) {
    for (int digit = lane(); digit < pass.digits(); digit += kWarp) {
      next[digit] = pass.table[digit * pass.tiles + tile];
    }
    __syncwarp();
    const int64_t last = std::min((tile + 1) * kSortTile, pass.count);
    for (int64_t first = tile * kSortTile; first < last; first += kWarp) {
      const int64_t i = first + lane();
      const bool active = i < last;
      const uint64_t key = active ? pass.keys[i] : 0;
      const int64_t value = active && pass.values ? pass.values[i] : i;
      const int digit = pass.digit_of(key);

      unsigned same_digit = ballot(active);
      for (int bit = 0; bit < pass.bits; ++bit) {
        const unsigned set = ballot(digit >> bit & 1);
        same_digit &= digit >> bit & 1 ? set : ~set;
      }
      const int rank = rank_in(same_digit);
      const int64_t place = next[digit] + rank;
      __syncwarp();
      if (active) {
        if (rank == 0) next[digit] = place + __popc(same_digit);
        placed.keys[place] = key;
        placed.values[place] = value;
      }
      __syncwarp();
    }
  }
}

}  // namespace

void prefix_sums(const int64_t* values, int64_t count, int64_t* sums) {
  const int64_t tiles = divide_up(count + 1, kScanTile);
  const Scratch<int64_t> before_tile(tiles > 1 ? tiles + 1 : 0);
  if (tiles > 1) {
    launch_blocks(sum_tiles, tiles, kBlock, values, count, tiles, before_tile.get());
    prefix_sums(before_tile.get(), tiles, before_tile.get());
  }
  launch_blocks(scan_tiles, tiles, kBlock, values, count, tiles, before_tile.get(), sums);
}

void stable_sort(const uint64_t* keys, const int64_t* values, int64_t count, int bits,
                 SortedPairs sorted) {
  if (count == 0) return;
  const int passes = std::max<int>(divide_up(bits, kMostDigitBits), 1);
  const int digit_bits = divide_up(bits, passes);
  const int64_t tiles = divide_up(count, kSortTile);
  const Scratch<int64_t> table((tiles << digit_bits) + 1), spare_values(passes > 1 ? count : 0);
  const Scratch<uint64_t> spare_keys(passes > 1 ? count : 0);

  Pass pass{keys, values, count, tiles, 0, digit_bits, table.get()};
  for (int left = passes; left > 0; --left, pass.shift += digit_bits) {
    pass.bits = std::min(digit_bits, bits - pass.shift);
    const SortedPairs placed =
        left % 2 ? sorted : SortedPairs{spare_keys.get(), spare_values.get()};
    launch_warps(count_digits, tiles, pass);
    prefix_sums(pass.table, tiles * pass.digits(), pass.table);
    launch_warps(place_keys, tiles, pass, placed);
    pass.keys = placed.keys;
    pass.values = placed.values;
  }
}

}  // namespace opwheel::kernels::cuda
