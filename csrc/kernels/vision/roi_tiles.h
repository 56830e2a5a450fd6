// Moves channels between planes and tiles, in which each pixel's channels lie together.
#pragma once

#include "kernels/common/simd.h"
#include "kernels/vision/roi_taps.h"

namespace opwheel::kernels {
namespace {

// Throughout, L is how many channels are handled together, as vectors of kVectorLanes<T, L>.
template <class T>
constexpr int kTileChannels = kTilePixelBytes / sizeof(Wide<T>);
template <class T, int L>
constexpr int kVectorLanes = L < kLanes<T> ? L : kLanes<T>;

// Turns `channels` planes of `count` pixels into a tile. Spare lanes repeat the last channel.
template <int L, class T>
void planes_to_tile(const T* planes, int64_t channels, int64_t count, Wide<T>* tile) {
  constexpr int N = kVectorLanes<T, L>;
  if (count < N) {
    for (int64_t i = 0; i < count * L; ++i) {
      tile[i] = load<1>(planes + min(i % L, channels - 1) * count + i / L);
    }
    return;
  }
  for (int64_t next = 0; next < count; next += N) {
    const int64_t pixel = min(next, count - N);
    for (int64_t channel = 0; channel < L; channel += N) {
      Vec<Wide<T>, N> square[N];
      OPWHEEL_UNROLL
      for (int i = 0; i < N; ++i) {
        square[i] = load<N>(planes + min(channel + i, channels - 1) * count + pixel);
      }
      transpose(square);
      OPWHEEL_UNROLL
      for (int i = 0; i < N; ++i) store<N>(tile + (pixel + i) * L + channel, square[i]);
    }
  }
}

template <int L, class T>
void tile_to_planes(const Wide<T>* tile, int64_t channels, int64_t count, T* planes) {
  constexpr int N = kVectorLanes<T, L>;
  if (count < N) {
    for (int64_t i = 0; i < channels * count; ++i) {
      store<1>(planes + i, tile[i % count * L + i / count]);
    }
    return;
  }
  for (int64_t next = 0; next < count; next += N) {
    const int64_t pixel = min(next, count - N);
    for (int64_t channel = 0; channel < channels; channel += N) {
      Vec<Wide<T>, N> square[N];
      OPWHEEL_UNROLL
      for (int i = 0; i < N; ++i) square[i] = load<N>(tile + (pixel + i) * L + channel);
      transpose(square);
      OPWHEEL_UNROLL
      for (int i = 0; i < N; ++i) {
        if (channel + i < channels) store<N>(planes + (channel + i) * count + pixel, square[i]);
      }
    }
  }
}

template <int L, class T>
void pixels_to_tile(const T* pixels, int64_t stride, int64_t channels, int64_t count,
                    Wide<T>* tile) {
  constexpr int N = kVectorLanes<T, L>;
  for (int64_t i = 0; i < count; ++i, pixels += stride, tile += L) {
    if (channels == L) {
      for (int channel = 0; channel < L; channel += N) {
        store<N>(tile + channel, load<N>(pixels + channel));
      }
    } else {
      for (int64_t channel = 0; channel < L; ++channel) {
        tile[channel] = load<1>(pixels + min(channel, channels - 1));
      }
    }
  }
}

}  // namespace
}  // namespace opwheel::kernels
