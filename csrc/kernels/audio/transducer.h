// The loss of an RNN transducer, and its gradient.
//
// Cell (t, u) of an example has a row of logits: at frame t, after u labels. From there a path goes
// by a blank to (t + 1, u), or by label u to (t, u + 1). All paths start at (0, 0), and end with
// the blank of the last cell. The lattice is summed in float64.
#pragma once

#include "kernels/audio/transcripts.h"
#include "kernels/common/cpu.h"
#include "kernels/common/dtype.h"

namespace opwheel::kernels {

struct Transducer {
  Transcripts batch;
  DType dtype;
  const void* logits;    // [examples, frames, width + 1, classes]
  bool normalises;       // else the logits are logarithms of probabilities already
  double clamp;          // on each element of the gradient before it is scaled, if above 0
  const double* scales;  // [examples], or null for ones
  double* costs;         // [examples]
  void* gradient;        // as the logits, or null

  OPWHEEL_PORTABLE int64_t cells() const {
    return batch.examples * batch.frames * (batch.width + 1);
  }
};

// A row's logarithm of the sum of exponentials, in two parts, so that large logits cost no digits.
struct Normaliser {
  double largest, log_total;

  OPWHEEL_PORTABLE double log_prob(double logit) const { return logit - largest - log_total; }
};

// All are logarithms of probabilities.
struct Cell {
  Normaliser normaliser;
  double blank, label;  // of its two steps
  double to, from;      // of all paths to it, and from it
};

// What a row of the gradient is made of.
struct RowGradient {
  OPWHEEL_PORTABLE double finished(double element) const {
    return (element > clamp ? clamp : element < -clamp ? -clamp : element) * scale;
  }

  // Each element is `weight` times the exponential of its logit less the largest, but for the two
  // that follow. They may be the same one.
  double weight, clamp, scale;
  int64_t label;
  double at_blank, at_label;  // finished
};

OPWHEEL_PORTABLE inline double add_logs(double a, double b) {
  const double gap = a == b ? 0 : fabs(a - b);
  return (a > b ? a : b) + log1p(exp(-gap));
}

// One example's cells.
struct TransducerLattice {
  OPWHEEL_PORTABLE TransducerLattice(const Transducer& problem, Cell* all, int64_t example)
      : example(example),
        frames(problem.batch.frame_counts[example]),
        count(problem.batch.label_counts[example]),
        pitch(problem.batch.width + 1),
        blank(problem.batch.blank),
        labels(problem.batch.labels_of(example)),
        cells(all + example * problem.batch.frames * pitch) {}

  OPWHEEL_PORTABLE bool has(int64_t t, int64_t u) const { return t < frames && u <= count; }
  OPWHEEL_PORTABLE Cell& at(int64_t t, int64_t u) const { return cells[t * pitch + u]; }
  // After the last label, the blank stands in.
  OPWHEEL_PORTABLE int64_t label(int64_t u) const { return u < count ? labels[u] : blank; }

  OPWHEEL_PORTABLE void set_steps(int64_t t, int64_t u, Normaliser normaliser, double blank_logit,
                                  double label_logit) const {
    Cell& cell = at(t, u);
    cell.normaliser = normaliser;
    cell.blank = normaliser.log_prob(blank_logit);
    cell.label = normaliser.log_prob(label_logit);
  }

  // Of the paths from a cell that begin with that step.
  OPWHEEL_PORTABLE double by_blank(int64_t t, int64_t u) const {
    if (t + 1 < frames) return at(t, u).blank + at(t + 1, u).from;
    return u == count ? at(t, u).blank : impossible();
  }
  OPWHEEL_PORTABLE double by_label(int64_t t, int64_t u) const {
    return u < count ? at(t, u).label + at(t, u + 1).from : impossible();
  }

  // Sets `from`, or else `to`. Both count t and u from where they start.
  OPWHEEL_PORTABLE void sum_paths(bool from_end, int64_t t, int64_t u) const {
    if (from_end) {
      t = frames - 1 - t;
      u = count - u;
      at(t, u).from = add_logs(by_blank(t, u), by_label(t, u));
      return;
    }
    const double first = u == 0 ? 0 : impossible();
    at(t, u).to = add_logs(t > 0 ? at(t - 1, u).to + at(t - 1, u).blank : first,
                           u > 0 ? at(t, u - 1).to + at(t, u - 1).label : impossible());
  }

  OPWHEEL_PORTABLE double cost() const { return 0 - at(0, 0).from; }

  OPWHEEL_PORTABLE RowGradient gradient(const Transducer& problem, int64_t t, int64_t u) const {
    const Cell& cell = at(t, u);
    const double lead = cell.to + cost();
    const double took_blank = exp(lead + by_blank(t, u)), took_label = exp(lead + by_label(t, u));
    const double passed = took_blank + took_label;
    const auto element = [&](double log_prob, double took) {
      return (problem.normalises ? passed * exp(log_prob) : 0) - took;
    };
    RowGradient row{};
    row.weight = passed * exp(-cell.normaliser.log_total);
    row.clamp = problem.clamp > 0 ? problem.clamp : -impossible();
    row.scale = problem.scales ? problem.scales[example] : 1;
    row.label = label(u);
    const bool are_one = row.label == blank;
    row.at_blank = row.finished(element(cell.blank, are_one ? passed : took_blank));
    row.at_label = are_one ? row.at_blank : row.finished(element(cell.label, took_label));
    return row;
  }

  int64_t example, frames, count, pitch, blank;
  const int64_t* labels;
  Cell* cells;
};

void transducer_loss(const Transducer& problem);

template <Isa>
Normaliser normaliser_of(DType dtype, const void* logits, int64_t classes);

// All of a row of the gradient, as if it had no blank and no label.
template <Isa>
void spread_gradient(DType dtype, const void* logits, int64_t classes, double largest,
                     const RowGradient& row, void* out);

}  // namespace opwheel::kernels
