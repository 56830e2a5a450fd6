// Reads the pixels at a span's taps, several at a time where their places are cheap to find.
#pragma once

#include "kernels/cuda/warp.cuh"
#include "kernels/vision/roi_bins.cuh"

namespace opwheel::kernels::cuda {
namespace {

// A span that a whole warp goes through. Each lane finds the tap of one pixel, for all.
template <class Span>
class SharedSpan {
 public:
  using Weight = typename Span::Weight;

  __device__ explicit SharedSpan(const Span& span) : span_(span), reach_(span.reach) {
    first_taps_ = find_taps(reach_.first, first_weight_);
  }

  __device__ int most_taps() const { return reach_.last - reach_.first; }

  template <class Body>
  __device__ void for_each_tap(const Body& body) const {
    read<1>([](int) { return 0; }, [&](int pixel, Weight weight, int) { body(pixel, weight); });
  }

  template <int kCount, class Load, class Use>
  __device__ void read(const Load& load, const Use& use) const {
    unsigned taps = first_taps_;
    Weight weight = first_weight_;
    for (int first = reach_.first; first < reach_.last; first += kWarp) {
      if (first > reach_.first) taps = find_taps(first, weight);
      while (taps != 0) {
        int lanes[kCount];
        decltype(load(first)) loaded[kCount];
        OPWHEEL_CUDA_UNROLL
        for (int k = 0; k < kCount; ++k, taps &= taps - 1) {
          lanes[k] = __ffs(taps) - 1;
          loaded[k] = load(first + (lanes[k] < 0 ? lanes[0] : lanes[k]));
        }
        OPWHEEL_CUDA_UNROLL
        for (int k = 0; k < kCount; ++k) {
          if (lanes[k] >= 0) use(first + lanes[k], from_lane(weight, lanes[k]), loaded[k]);
        }
      }
    }
  }

 private:
  __device__ unsigned find_taps(int first, Weight& weight) const {
    return ballot(first + lane() < reach_.last && span_.find_tap(first + lane(), weight));
  }

  const Span& span_;
  Window<int> reach_;
  unsigned first_taps_;
  Weight first_weight_ = 0;
};

// Each calls `use(pixel, weight, load(pixel))` in rising order.
template <class Span, class Load, class Use>
__device__ void read_taps(const SharedSpan<Span>& span, const Load& load, const Use& use) {
  span.template read<kBatch>(load, use);
}

template <class W, class Load, class Use>
__device__ void read_taps(const WindowSpan<W>& span, const Load& load, const Use& use) {
  for (int first = span.reach.first; first < span.reach.last; first += 2) {
    const bool has_second = first + 1 < span.reach.last;
    const auto one = load(first), other = load(first + has_second);
    use(first, span.weight, one);
    if (has_second) use(first + 1, span.weight, other);
  }
}

template <class W, class Load, class Use>
__device__ void read_taps(const SampledSpan<W>& span, const Load& load, const Use& use) {
  span.for_each_tap([&](int pixel, W weight) { use(pixel, weight, load(pixel)); });
}

}  // namespace
}  // namespace opwheel::kernels::cuda
