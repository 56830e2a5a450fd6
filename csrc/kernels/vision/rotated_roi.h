// Where the samples of a rotated roi lie. Its sides are scaled and its samples counted in the rois'
// own dtype, as upstream's are, since trained models depend on that count. The rest is in double.
#pragma once

#include "kernels/vision/roi_axes.h"
#include "kernels/vision/rotated_box.h"

namespace opwheel::kernels {

// Steps number the samples along a side, through all its bins. They start from its middle, and are
// doubles, since a roi may be of any size.
struct Steps {
  double first, count;
};

class RoiSide {
 public:
  RoiSide() = default;
  template <class W>
  OPWHEEL_PORTABLE RoiSide(const Pooling& problem, W length, int64_t bins, bool is_finite)
      : length_(length) {
    const double adaptive = std::ceil(length / static_cast<W>(bins));
    const double ratio = static_cast<double>(problem.sampling_ratio);
    per_bin_ = ratio > 0 ? ratio : adaptive;
    if (!is_finite || !isfinite(per_bin_ * static_cast<double>(bins))) per_bin_ = 0;
    total_ = per_bin_ * static_cast<double>(bins);
    first_ = -std::floor(total_ / 2);
    phase_ = total_ / 2 + first_ > 0 ? 0 : 0.5;
  }

  OPWHEEL_PORTABLE double per_bin() const { return per_bin_; }
  OPWHEEL_PORTABLE Steps all() const { return {first_, total_}; }
  OPWHEEL_PORTABLE Steps of_bin(int64_t bin) const {
    return {first_ + static_cast<double>(bin) * per_bin_, per_bin_};
  }
  OPWHEEL_PORTABLE int64_t bin_of(double step, int64_t bins) const {
    return std::min(static_cast<int64_t>((step - first_) / per_bin_), bins - 1);
  }
  // From the middle. With the division last, it is exact wherever a double holds it.
  OPWHEEL_PORTABLE double offset(double step) const { return (step + phase_) * length_ / total_; }

  OPWHEEL_PORTABLE bool reaches(double centre, double radius) const {
    return std::abs(centre) <= length_ / 2 + radius;
  }

  // Those within `radius` of the offset `centre`, and a few more.
  OPWHEEL_PORTABLE Steps near(Steps steps, double centre, double radius) const {
    constexpr double kFew = 8;
    if (steps.count <= kFew || length_ == 0) return steps;
    const double spacing = length_ / total_;
    const double first = fmax(steps.first, std::floor((centre - radius) / spacing) - 1);
    const double last = fmin(steps.first + steps.count, std::ceil((centre + radius) / spacing) + 1);
    // The two ends of a huge roi's steps are rounded, and may be further apart than they should.
    return {first, fmax(fmin(fmin(last - first, steps.count), 2 * radius / spacing + 5), 0.0)};
  }

 private:
  double length_, per_bin_, total_, first_, phase_;
};

// An upright rectangle on the map: its middle, and half its sides.
struct Area {
  double x, y, half_width, half_height;
};

class RotatedRoi {
 public:
  RotatedRoi() = default;
  // `roi` is image, cx, cy, width, height, degrees.
  template <class W>
  OPWHEEL_PORTABLE RotatedRoi(const Pooling& problem, const W* roi) {
    const W scale = static_cast<W>(problem.spatial_scale);
    const W width = roi[3] * scale, height = roi[4] * scale;
    const RotatedBox box(roi[1] * scale - W{0.5}, roi[2] * scale - W{0.5}, width, height, roi[5]);
    x_ = box.cx, y_ = box.cy, cos_ = box.cos, sin_ = box.sin;
    const bool is_finite = isfinite(x_) && isfinite(y_) && isfinite(box.width) &&
                           isfinite(box.height) && isfinite(cos_);
    rows_ = RoiSide(problem, height, problem.pooled_height, is_finite);
    columns_ = RoiSide(problem, width, problem.pooled_width, is_finite);
  }

  OPWHEEL_PORTABLE double samples_per_bin() const { return rows_.per_bin() * columns_.per_bin(); }

  // Calls `body(row, column, weight)` for each pixel of each sample of a bin. The map's size bounds
  // the work for a bin that is far larger.
  template <class Body>
  OPWHEEL_PORTABLE void for_each_tap(const Pooling& problem, int64_t bin_row, int64_t bin_column,
                                     const Body& body) const {
    const double width = static_cast<double>(problem.width);
    const double height = static_cast<double>(problem.height);
    const Area map{(width - 1) / 2, (height - 1) / 2, (width + 1) / 2, (height + 1) / 2};
    walk(problem, map, rows_.of_bin(bin_row), columns_.of_bin(bin_column),
         [&](int64_t row, int64_t column, double weight, double, double) {
           body(row, column, weight);
         });
  }

  // The same taps from their other end: `body(bin, weight)` for each that one pixel has.
  template <class Body>
  OPWHEEL_PORTABLE void for_each_tap_of_pixel(const Pooling& problem, int64_t own_row,
                                              int64_t own_column, const Body& body) const {
    const Area around{static_cast<double>(own_column), static_cast<double>(own_row), 1, 1};
    constexpr double kFurthestSample = 1.5;
    const double dx = around.x - x_, dy = around.y - y_;
    if (!rows_.reaches(dx * sin_ + dy * cos_, kFurthestSample)) return;
    if (!columns_.reaches(dx * cos_ - dy * sin_, kFurthestSample)) return;
    walk(problem, around, rows_.all(), columns_.all(),
         [&](int64_t row, int64_t column, double weight, double down, double across) {
           if (row != own_row || column != own_column) return;
           body(rows_.bin_of(down, problem.pooled_height) * problem.pooled_width +
                    columns_.bin_of(across, problem.pooled_width),
                weight);
         });
  }

 private:
  // Calls `body(row, column, weight, step down, step across)` for the taps of the samples in
  // `area`, and of some around it.
  template <class Body>
  OPWHEEL_PORTABLE void walk(const Pooling& problem, Area area, Steps rows, Steps columns,
                             const Body& body) const {
    if (columns.count == 0) return;
    const double dx = area.x - x_, dy = area.y - y_, weight = 1 / samples_per_bin();
    const double of_width = area.half_width * std::abs(sin_);
    const double of_height = area.half_height * std::abs(cos_);
    rows = rows_.near(rows, dx * sin_ + dy * cos_, of_width + of_height);
    // Of the area's two pairs of sides, one cuts the shorter piece out of a row of samples.
    const bool by_x = of_width <= of_height;
    const double inverse = 1 / (by_x ? cos_ : sin_);
    const double radius = (by_x ? area.half_width : area.half_height) * std::abs(inverse);
    for (double i = 0; i < rows.count; ++i) {
      const double down = rows.first + i, v = rows_.offset(down);
      const Steps line =
          columns_.near(columns, (by_x ? dx - v * sin_ : v * cos_ - dy) * inverse, radius);
      for (double j = 0; j < line.count; ++j) {
        const double across = line.first + j, u = columns_.offset(across);
        const double x = v * sin_ + u * cos_ + x_, y = v * cos_ - u * sin_ + y_;
        if (!is_near_map(x, problem.width) || !is_near_map(y, problem.height)) continue;
        const auto in_y = interpolate(y, weight, problem.height);
        const auto in_x = interpolate(x, 1.0, problem.width);
        const auto along_row = [&](int64_t row, double share) {
          body(row, in_x.pixel, share * in_x.weight, down, across);
          if (in_x.has_next) body(row, in_x.pixel + 1, share * in_x.next_weight, down, across);
        };
        along_row(in_y.pixel, in_y.weight);
        if (in_y.has_next) along_row(in_y.pixel + 1, in_y.next_weight);
      }
    }
  }

  double x_, y_, cos_, sin_;
  RoiSide rows_, columns_;
};

}  // namespace opwheel::kernels
