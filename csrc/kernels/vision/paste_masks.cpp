#include "kernels/vision/paste_masks.h"

#include <cstring>
#include <utility>
#include <vector>

#include "kernels/common/parallel.h"
#include "kernels/common/simd.h"

namespace opwheel::kernels {
namespace {

std::vector<Blend> blends_of(const PasteAxis& axis) {
  std::vector<Blend> blends;
  for (int64_t pixel = axis.first; pixel < axis.last; ++pixel) blends.push_back(axis.at(pixel));
  return blends;
}

// A row of a mask at the width of its box. Neighbouring rows of the image blend the same two.
template <class W>
struct Line {
  void resize(const W* row, const PasteAxis& columns, const std::vector<Blend>& blends) {
    const auto at = [&](int64_t x) { return row && columns.is_in_mask(x) ? row[x] : W{0}; };
    pixels.clear();
    for (const auto [low, high, fraction] : blends) {
      pixels.push_back(static_cast<W>(at(low) * (1 - fraction) + at(high) * fraction));
    }
  }

  int64_t place = INT64_MIN;
  std::vector<W> pixels;
};

template <class T, class W = Wide<T>>
void paste_rows(const Pasting& problem, int64_t number, int64_t begin, int64_t end, const W* mask,
                T* image) {
  const PasteAxis rows(problem, number, true), columns(problem, number, false);
  // Everything before it is written.
  T* next = image + begin * problem.width;
  const auto clear_up_to = [&](T* limit) { std::memset(next, 0, (limit - next) * sizeof(T)); };
  const int64_t top = std::max(begin, rows.first), bottom = std::min(end, rows.last);
  const std::vector<Blend> blends = top < bottom ? blends_of(columns) : std::vector<Blend>();
  Line<W> lines[2];
  const auto line_at = [&](int64_t place) {
    Line<W>& line = lines[place & 1];
    if (std::exchange(line.place, place) != place) {
      const W* row = rows.is_in_mask(place) ? mask + place * problem.mask_width : nullptr;
      line.resize(row, columns, blends);
    }
    return line.pixels.data();
  };
  for (int64_t y = top; y < bottom; ++y) {
    const Blend blend = rows.at(y);
    const W *above = line_at(blend.low), *below = line_at(blend.high);
    const W of_above = static_cast<W>(1 - blend.fraction),
            of_below = static_cast<W>(blend.fraction);
    T* const pixels = image + y * problem.width + columns.first;
    clear_up_to(pixels);
    for_each_vector<kLanes<T>>(blends.size(), [&](auto lanes, int64_t x) {
      constexpr int N = lanes();
      store<N>(pixels + x, load<N>(above + x) * of_above + load<N>(below + x) * of_below);
    });
    next = pixels + blends.size();
  }
  clear_up_to(image + end * problem.width);
}

template <class W>
void collect_mask(const Pasting& problem, int64_t number, const W* image, W* mask) {
  const PasteAxis rows(problem, number, true), columns(problem, number, false);
  const std::vector<Blend> blends = blends_of(columns);
  std::vector<double> line, row;
  for (int64_t place = 0; place < problem.mask_height; ++place) {
    line.clear();
    const int64_t last = rows.bound_of_readers(place, true);
    for (int64_t y = rows.bound_of_readers(place, false); y < last; ++y) {
      const Blend blend = rows.at(y);
      if (!blend.reads(place)) continue;
      line.resize(blends.size());
      const double share = blend.share_of(place);
      const W* pixels = image + y * problem.width + columns.first;
      for (size_t x = 0; x < line.size(); ++x) line[x] += pixels[x] * share;
    }
    row.assign(problem.mask_width, 0);
    for (size_t x = 0; x < line.size(); ++x) {
      const auto [low, high, fraction] = blends[x];
      if (columns.is_in_mask(low)) row[low] += line[x] * (1 - fraction);
      if (columns.is_in_mask(high)) row[high] += line[x] * fraction;
    }
    for (const double sum : row) *mask++ = static_cast<W>(sum);
  }
}

}  // namespace

void paste_masks(const Pasting& problem, const void* masks, void* images) {
  visit_floating(problem.dtype, [&](auto element) {
    using T = decltype(element);
    const auto paste = [&](int64_t number, int64_t begin, int64_t end) {
      const int64_t mask = number * problem.mask_height * problem.mask_width;
      paste_rows(problem, number, begin, end, static_cast<const Wide<T>*>(masks) + mask,
                 static_cast<T*>(images) + number * problem.height * problem.width);
    };
    parallel_for_batches(problem.count, problem.height, problem.width, paste);
  });
}

void paste_masks_backward(const Pasting& problem, const void* images, void* masks) {
  const int64_t pixels = problem.height * problem.width;
  const int64_t places = problem.mask_height * problem.mask_width;
  visit_wide_floating(problem.dtype, [&](auto element) {
    using W = decltype(element);
    parallel_for(problem.count, pixels + places, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        collect_mask(problem, i, static_cast<const W*>(images) + i * pixels,
                     static_cast<W*>(masks) + i * places);
      }
    });
  });
}

}  // namespace opwheel::kernels
