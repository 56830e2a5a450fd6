// SoX's overdrive: a soft clip, whose offset a high-pass filter removes, mixed with the input. Each
// row is one thread's, on the CPU and on CUDA.
#pragma once

#include "kernels/audio/filter.h"

namespace opwheel::kernels {

// The dtype is float32 or float64, and all arrays are [rows, length] unless they say otherwise.
struct Overdrive {
  enum class Job { Forward, Backward, Mix };

  Job job;
  DType dtype;
  int64_t rows, length;
  double gain, offset;
  const void* waveform;
  // Backward: the result's gradient. Mix, which is torchaudio's loop: the clipped waveform.
  const void* other;
  void* out;
  // Of Mix: [rows], the filter's last input and output, which are brought up to date.
  void *last_in, *last_out;
};

// Keeps a NaN.
OPWHEEL_PORTABLE inline double within_one(double x) {
  const double above = x < -1 ? -1 : x;
  return above > 1 ? 1 : above;
}

template <class T>
struct OverdriveRow {
  static constexpr double kPole = 0.995, kDry = 0.5, kWet = 0.75;

  OPWHEEL_PORTABLE double driven(int64_t t) const {
    return within_one(x[t] * problem.gain + problem.offset);
  }

  OPWHEEL_PORTABLE double mixed(int64_t t, double clipped) {
    last_out = clipped - last_in + kPole * last_out;
    last_in = clipped;
    if (sizeof(T) == 4 && t % 4096 == 0 && last_out * last_out < kSilent) last_out = 0;
    return kDry * x[t] + kWet * last_out;
  }

  OPWHEEL_PORTABLE double unclamped(int64_t t) {
    const double level = driven(t);
    return mixed(t, level - level * level * level * (1.0 / 3));
  }

  OPWHEEL_PORTABLE void backward(const T* grad) {
    for (int64_t t = 0; t < problem.length; ++t) {
      const double result = unclamped(t);
      out[t] = within_one(result) == result ? grad[t] : 0;
    }
    double later = 0;
    for (int64_t t = problem.length; t-- > 0;) {
      const double now = kWet * out[t] + kPole * later, level = driven(t);
      out[t] = static_cast<T>(kDry * out[t] + (now - later) * (1 - level * level) * problem.gain);
      later = now;
    }
  }

  const Overdrive problem;
  const T* x;
  T* out;
  double last_in = 0, last_out = 0;
};

template <class T>
OPWHEEL_PORTABLE void overdrive_row(const Overdrive& problem, int64_t number) {
  const int64_t length = problem.length, start = number * length;
  OverdriveRow<T> row{problem, static_cast<const T*>(problem.waveform) + start,
                      static_cast<T*>(problem.out) + start};
  if (problem.job == Overdrive::Job::Forward) {
    for (int64_t t = 0; t < length; ++t) row.out[t] = static_cast<T>(within_one(row.unclamped(t)));
    return;
  }
  const T* const other = static_cast<const T*>(problem.other) + start;
  if (problem.job == Overdrive::Job::Backward) return row.backward(other);

  T &last_in = static_cast<T*>(problem.last_in)[number],
    &last_out = static_cast<T*>(problem.last_out)[number];
  row.last_in = last_in;
  row.last_out = last_out;
  for (int64_t t = 0; t < length; ++t) row.out[t] = static_cast<T>(row.mixed(t, other[t]));
  last_in = static_cast<T>(row.last_in);
  last_out = static_cast<T>(row.last_out);
}

void overdrive(const Overdrive& problem);

}  // namespace opwheel::kernels
