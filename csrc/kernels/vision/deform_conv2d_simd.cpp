#include "kernels/common/simd.h"
#include "kernels/vision/deform_conv2d.h"

namespace opwheel::kernels {
namespace {

// The four pixels around a sample: top left, top right, bottom left, bottom right.
template <class Stored>
struct Corners {
  using T = Wide<Stored>;

  int64_t pixel[4];  // the count of pixels, for one outside the image
  const Stored* values[4];
  T weight[4];
  T down, across;  // how far the sample lies from the top left one
  T mask;
};

// Calls `body(row, corners)` for each pixel of the run. A sample exactly one pixel above or left
// of the image is 0, but as upstream has it, its offset has a gradient: hence `with_rim`.
template <class Stored, class Body>
inline void for_each_sample(const DeformConv& conv, const SampleRun& run, bool with_rim,
                            const Body& body) {
  using T = Wide<Stored>;
  const ConvAxis y = conv.y, x = conv.x;
  const int64_t outside = y.size * x.size, out_pixels = y.out * x.out, channels = conv.channels;
  const int64_t group =
      run.image * conv.offset_groups + run.first_channel / (channels / conv.offset_groups);
  const int64_t plane = group * y.kernel * x.kernel + run.position;
  const Stored* offsets =
      static_cast<const Stored*>(conv.offset) + 2 * plane * out_pixels + run.first_pixel;
  const Stored* masks =
      conv.mask ? static_cast<const Stored*>(conv.mask) + plane * out_pixels + run.first_pixel
                : nullptr;
  const Stored* image =
      static_cast<const Stored*>(conv.input) + run.image * outside * channels + run.first_channel;
  const int64_t top = run.position / x.kernel * y.dilation - y.padding;
  const int64_t left = run.position % x.kernel * x.dilation - x.padding;

  int64_t out_y = run.first_pixel / x.out, out_x = run.first_pixel % x.out;
  for (int64_t i = 0; i < run.pixels; ++i) {
    T at_y = static_cast<T>(top + out_y * y.stride) + load<1>(offsets + i);
    T at_x = static_cast<T>(left + out_x * x.stride) + load<1>(offsets + out_pixels + i);
    if (++out_x == x.out) out_x = 0, ++out_y;
    const bool is_near = with_rim ? at_y >= -1 && at_x >= -1 : at_y > -1 && at_x > -1;
    // NaN fails these too.
    if (!(is_near && at_y < static_cast<T>(y.size) && at_x < static_cast<T>(x.size)))
      at_y = at_x = -2;
    const T floor_y = __builtin_floor(at_y), floor_x = __builtin_floor(at_x);

    Corners<Stored> corners;
    corners.down = at_y - floor_y;
    corners.across = at_x - floor_x;
    corners.mask = masks ? load<1>(masks + i) : 1;
    OPWHEEL_UNROLL
    for (int c = 0; c < 4; ++c) {
      const int64_t row = static_cast<int64_t>(floor_y) + c / 2,
                    column = static_cast<int64_t>(floor_x) + c % 2;
      const bool is_inside = (row >= 0) & (row < y.size) & (column >= 0) & (column < x.size);
      corners.pixel[c] = is_inside ? row * x.size + column : outside;
      corners.values[c] =
          is_inside ? image + corners.pixel[c] * channels : static_cast<const Stored*>(run.zeros);
      corners.weight[c] =
          (c / 2 ? corners.down : 1 - corners.down) * (c % 2 ? corners.across : 1 - corners.across);
    }
    body(i, corners);
  }
}

template <class Stored>
void sample(const DeformConv& conv, const SampleRun run) {
  using T = Wide<Stored>;
  for_each_sample<Stored>(conv, run, false, [&](int64_t row, const Corners<Stored>& corners) {
    T* samples = static_cast<T*>(run.samples) + row * run.row_step;
    for_each_vector<kLanes<T>>(run.channels, [&](auto lanes, int64_t channel) {
      constexpr int N = lanes();
      const auto term = [&](int c) {
        return load<N>(corners.values[c] + channel) * corners.weight[c];
      };
      store<N>(samples + channel, (term(0) + term(1) + (term(2) + term(3))) * corners.mask);
    });
  });
}

template <class T>
[[gnu::noinline]] void move_to_totals(GradientTile tile, int64_t pixel, int64_t channels) {
  const bool is_first = tile.terms[pixel] == GradientTile::kTermsInTile;
  T* sums = static_cast<T*>(tile.sums) + pixel * channels;
  double* totals = tile.totals + pixel * channels;
  for (int64_t i = 0; i < channels; ++i) {
    totals[i] = (is_first ? 0 : totals[i]) + sums[i];
    sums[i] = 0;
  }
}

template <int Widest, class T>
void spread(const DeformConv& conv, const SampleRun run, GradientTile tile, T* planes) {
  const int64_t out_pixels = conv.y.out * conv.x.out;
  for_each_sample<T>(conv, run, true, [&](int64_t row, const Corners<T>& corners) {
    const T* grads = static_cast<const T*>(run.samples) + row * run.row_step;
    Vec<T, Widest> wide_dots[4] = {};
    T dots[4] = {};
    for_each_vector<Widest>(run.channels, [&](auto lanes, int64_t channel) {
      constexpr int N = lanes();
      const auto grad = load<N>(grads + channel);
      OPWHEEL_UNROLL
      for (int c = 0; c < 4; ++c) {
        T* place = static_cast<T*>(tile.sums) + corners.pixel[c] * run.channels + channel;
        store<N>(place, load<N>(place) + grad * (corners.weight[c] * corners.mask));
        const auto product = grad * load<N>(corners.values[c] + channel);
        if constexpr (N == Widest) {
          wide_dots[c] += product;
        } else {
          dots[c] += sum_of<T, N>(product);
        }
      }
    });
    OPWHEEL_UNROLL
    for (int c = 0; c < 4; ++c) dots[c] += sum_of<T, Widest>(wide_dots[c]);

    const T down = corners.down, across = corners.across;
    T* out = planes + run.first_pixel + row;
    out[0] = ((dots[2] - dots[0]) * (1 - across) + (dots[3] - dots[1]) * across) * corners.mask;
    out[out_pixels] =
        ((dots[1] - dots[0]) * (1 - down) + (dots[3] - dots[2]) * down) * corners.mask;
    out[2 * out_pixels] = dots[0] * corners.weight[0] + dots[1] * corners.weight[1] +
                          dots[2] * corners.weight[2] + dots[3] * corners.weight[3];
    OPWHEEL_UNROLL
    for (int c = 0; c < 4; ++c) {
      if (++tile.terms[corners.pixel[c]] % GradientTile::kTermsInTile == 0) {
        move_to_totals<T>(tile, corners.pixel[c], run.channels);
      }
    }
  });
}

}  // namespace

template <>
void sample_input<kIsa>(const DeformConv& conv, const SampleRun& run) {
  visit_floating(conv.dtype, [&](auto element) { sample<decltype(element)>(conv, run); });
}

template <>
void spread_samples<kIsa>(const DeformConv& conv, const SampleRun& run, GradientTile tile,
                          void* planes) {
  visit_wide_floating(conv.dtype, [&](auto element) {
    using T = decltype(element);
    visit_lanes<kLanes<T>>(run.channels, [&](auto lanes) {
      spread<lanes()>(conv, run, tile, static_cast<T*>(planes));
    });
  });
}

}  // namespace opwheel::kernels
