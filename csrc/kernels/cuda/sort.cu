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

// Each pass of the sort places the keys by one digit. A block takes a tile of them, and orders it
// in shared memory, so that neighbouring threads write to neighbouring places.
constexpr int kMostDigitBits = 9, kMostDigits = 1 << kMostDigitBits;
constexpr int kDigitsPerThread = kMostDigits / kBlock;
constexpr int kKeysPerThread = 16, kSortTile = kBlock * kKeysPerThread;

struct Pass {
  const uint64_t* keys;
  const int64_t* values;
  int64_t count, tiles;
  int shift, bits;
  int64_t* table;   // [digits, tiles]: first counts, and then those of all earlier tiles
  int64_t* totals;  // of each digit

  OPWHEEL_PORTABLE int digits() const { return 1 << bits; }
  __device__ int digit_of(uint64_t key) const { return (key >> shift) & (digits() - 1); }
  __device__ int size_of(int64_t tile) const {
    return static_cast<int>(std::min(count - tile * kSortTile, int64_t{kSortTile}));
  }
};

__global__ void count_digits(Pass pass) {
  __shared__ int counts[kMostDigits];
  for (const int64_t tile : each_block(pass.tiles)) {
    for (int digit = threadIdx.x; digit < pass.digits(); digit += kBlock) counts[digit] = 0;
    __syncthreads();
    in_batches(
        {threadIdx.x, kBlock, pass.size_of(tile)},
        [&](int64_t i) { return pass.keys[tile * kSortTile + i]; },
        [&](int64_t, uint64_t key) { atomicAdd(&counts[pass.digit_of(key)], 1); });
    __syncthreads();
    for (int digit = threadIdx.x; digit < pass.digits(); digit += kBlock) {
      pass.table[digit * pass.tiles + tile] = counts[digit];
    }
  }
}

__global__ void sum_earlier_tiles(Pass pass) {
  for (const int64_t digit : each_block(pass.digits())) {
    int64_t* const counts = pass.table + digit * pass.tiles;
    int64_t total = 0;
    for (int64_t tile = threadIdx.x; tile - threadIdx.x < pass.tiles; tile += blockDim.x) {
      const Scanned<int64_t> sums = block_scan(tile < pass.tiles ? counts[tile] : 0);
      if (tile < pass.tiles) counts[tile] = total + sums.before;
      total += sums.total;
    }
    if (threadIdx.x == 0) pass.totals[digit] = total;
  }
}

// A warp has a run of the tile's keys. This is the one that a lane takes at a step.
__device__ int key_at(int step) {
  return (threadIdx.x / kWarp * kKeysPerThread + step) * kWarp + lane();
}

// Counts the digits of the active lanes, and gives how many came before this lane's.
__device__ int count_in_order(bool active, int digit, int bits, uint16_t* counts) {
  unsigned same_digit = ballot(active);
  for (int bit = 0; bit < bits; ++bit) {
    const unsigned set = ballot(digit >> bit & 1);
    same_digit &= digit >> bit & 1 ? set : ~set;
  }
  const int before = counts[digit], rank = rank_in(same_digit);
  __syncwarp();
  if (active && rank == 0) counts[digit] = before + __popc(same_digit);
  __syncwarp();
  return before + rank;
}

using CountsOfWarps = uint16_t[kWarpsPerBlock][kMostDigits];

// Turns each count into where its keys start in the ordered tile. `moves` gets how far each digit's
// keys have to go from there.
__device__ void find_starts(const Pass& pass, int64_t tile, CountsOfWarps& counts, int64_t* moves) {
  const int first = threadIdx.x * kDigitsPerThread;
  const int last = std::min(first + kDigitsPerThread, pass.digits());
  int in_tile = 0;
  int64_t in_all = 0;
  for (int digit = first; digit < last; ++digit) {
    for (const auto& of_warp : counts) in_tile += of_warp[digit];
    in_all += pass.totals[digit];
  }
  in_tile = block_scan(in_tile).before;
  in_all = block_scan(in_all).before;
  for (int digit = first; digit < last; ++digit) {
    moves[digit] = in_all + pass.table[digit * pass.tiles + tile] - in_tile;
    in_all += pass.totals[digit];
    for (auto& of_warp : counts) {
      const int count = of_warp[digit];
      of_warp[digit] = in_tile;
      in_tile += count;
    }
  }
}

__global__ void __launch_bounds__(kBlock) place_keys(Pass pass, SortedPairs placed) {
  __shared__ CountsOfWarps counts;
  __shared__ int64_t moves[kMostDigits];
  __shared__ uint64_t ordered[kSortTile];
  uint16_t* const own_counts = counts[threadIdx.x / kWarp];
  for (const int64_t tile : each_block(pass.tiles)) {
    const int64_t first = tile * kSortTile;
    const int size = pass.size_of(tile);
    for (int digit = lane(); digit < pass.digits(); digit += kWarp) own_counts[digit] = 0;
    __syncwarp();
    int digits[kKeysPerThread], places[kKeysPerThread];
    OPWHEEL_CUDA_UNROLL
    for (int step = 0; step < kKeysPerThread; ++step) {
      digits[step] = key_at(step) < size ? pass.digit_of(pass.keys[first + key_at(step)]) : 0;
    }
    OPWHEEL_CUDA_UNROLL
    for (int step = 0; step < kKeysPerThread; ++step) {
      const bool has_keys = key_at(step) - lane() < size;
      places[step] =
          has_keys ? count_in_order(key_at(step) < size, digits[step], pass.bits, own_counts) : 0;
    }
    __syncthreads();
    find_starts(pass, tile, counts, moves);
    __syncthreads();

    OPWHEEL_CUDA_UNROLL
    for (int step = 0; step < kKeysPerThread; ++step) {
      places[step] += own_counts[digits[step]];
      if (key_at(step) < size) ordered[places[step]] = pass.keys[first + key_at(step)];
    }
    __syncthreads();
    OPWHEEL_CUDA_UNROLL
    for (int step = 0, i = threadIdx.x; step < kKeysPerThread; ++step, i += kBlock) {
      if (i >= size) continue;
      digits[step] = pass.digit_of(ordered[i]);
      placed.keys[moves[digits[step]] + i] = ordered[i];
    }
    __syncthreads();

    OPWHEEL_CUDA_UNROLL
    for (int step = 0; step < kKeysPerThread; ++step) {
      const int64_t at = first + key_at(step);
      if (key_at(step) < size) ordered[places[step]] = pass.values ? pass.values[at] : at;
    }
    __syncthreads();
    OPWHEEL_CUDA_UNROLL
    for (int step = 0, i = threadIdx.x; step < kKeysPerThread; ++step, i += kBlock) {
      if (i < size) placed.values[moves[digits[step]] + i] = static_cast<int64_t>(ordered[i]);
    }
  }
}

constexpr int kKeysPerWarp = 4;

// For a few keys, one launch does: a key's place is the count of those that come before it.
__global__ void place_by_counting(const uint64_t* __restrict__ keys, const int64_t* values,
                                  int count, uint64_t mask, SortedPairs placed) {
  for (const int64_t warp : each_warp(divide_up(count, kKeysPerWarp))) {
    const int first = static_cast<int>(warp) * kKeysPerWarp;
    uint64_t own[kKeysPerWarp];
    int before[kKeysPerWarp] = {};
    OPWHEEL_CUDA_UNROLL
    for (int k = 0; k < kKeysPerWarp; ++k) own[k] = keys[std::min(first + k, count - 1)] & mask;
    OPWHEEL_CUDA_UNROLL_4
    for (int i = lane(); i < count; i += kWarp) {
      const uint64_t other = keys[i] & mask;
      OPWHEEL_CUDA_UNROLL
      for (int k = 0; k < kKeysPerWarp; ++k) {
        before[k] += i < first + k ? other <= own[k] : other < own[k];
      }
    }
    OPWHEEL_CUDA_UNROLL
    for (int k = 0; k < kKeysPerWarp; ++k) {
      const int place = warp_reduce(before[k], Plus{}), i = first + k;
      if (lane() != k || i >= count) continue;
      placed.keys[place] = keys[i];
      placed.values[place] = values ? values[i] : i;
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
  // So many comparisons take about as long as the launches of a pass.
  constexpr double kComparisonsPerPass = 1 << 23;
  if (1.0 * count * count <= passes * kComparisonsPerPass) {
    const uint64_t mask = bits < 64 ? (uint64_t{1} << bits) - 1 : UINT64_MAX;
    return launch_warps(place_by_counting, divide_up(count, kKeysPerWarp), keys, values, count,
                        mask, sorted);
  }
  const int digit_bits = divide_up(bits, passes);
  const int64_t tiles = divide_up(count, kSortTile);
  const Scratch<int64_t> table(1 << digit_bits, tiles), totals(1 << digit_bits);
  const Scratch<int64_t> spare_values(passes > 1 ? count : 0);
  const Scratch<uint64_t> spare_keys(passes > 1 ? count : 0);

  Pass pass{keys, values, count, tiles, 0, digit_bits, table.get(), totals.get()};
  for (int left = passes; left > 0; --left, pass.shift += digit_bits) {
    pass.bits = std::min(digit_bits, bits - pass.shift);
    const SortedPairs placed =
        left % 2 ? sorted : SortedPairs{spare_keys.get(), spare_values.get()};
    const int64_t threads = std::min(divide_up(tiles, kWarp) * kWarp, int64_t{kBlock});
    launch_blocks(count_digits, tiles, kBlock, pass);
    launch_blocks(sum_earlier_tiles, pass.digits(), static_cast<int>(threads), pass);
    launch_blocks(place_keys, tiles, kBlock, pass, placed);
    pass.keys = placed.keys;
    pass.values = placed.values;
  }
}

}  // namespace opwheel::kernels::cuda
