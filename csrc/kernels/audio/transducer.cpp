#include "kernels/audio/transducer.h"

#include <cstring>

#include "kernels/common/memory.h"
#include "kernels/common/parallel.h"
#include "kernels/common/simd.h"

namespace opwheel::kernels {
namespace {

// About as many elements as an exponential and a logarithm in float64 cost.
constexpr int64_t kCellCost = 40;

double element_of(DType dtype, const void* row, int64_t i) {
  double value = 0;
  visit_floating(dtype, [&](auto element) {
    value = load<1>(static_cast<const decltype(element)*>(row) + i);
  });
  return value;
}

void set_element(DType dtype, void* row, int64_t i, double value) {
  visit_floating(dtype, [&](auto element) {
    using T = decltype(element);
    store<1>(static_cast<T*>(row) + i, static_cast<Wide<T>>(value));
  });
}

// Calls `body(lattice, t, u, offset in bytes)` for each row of the logits.
template <class Body>
void for_each_row(const Transducer& problem, Cell* cells, const Body& body) {
  const Transcripts& batch = problem.batch;
  const int64_t pitch = batch.width + 1, row_bytes = batch.classes * size_of(problem.dtype);
  parallel_for_batches(batch.examples, batch.frames * pitch, batch.classes + kCellCost,
                       [&](int64_t example, int64_t first, int64_t last) {
                         const TransducerLattice lattice(problem, cells, example);
                         for (int64_t i = first; i < last; ++i) {
                           const int64_t row = example * batch.frames * pitch + i;
                           body(lattice, i / pitch, i % pitch, row * row_bytes);
                         }
                       });
}

void find_steps(const Transducer& problem, Cell* cells) {
  const auto normalise = OPWHEEL_FOR_CPU(normaliser_of);
  const DType dtype = problem.dtype;
  for_each_row(problem, cells, [&](const auto& lattice, int64_t t, int64_t u, int64_t offset) {
    if (!lattice.has(t, u)) return;
    const void* const row = static_cast<const char*>(problem.logits) + offset;
    const Normaliser normaliser =
        problem.normalises ? normalise(dtype, row, problem.batch.classes) : Normaliser{};
    lattice.set_steps(t, u, normaliser, element_of(dtype, row, lattice.blank),
                      element_of(dtype, row, lattice.label(u)));
  });
}

void sum_lattices(const Transducer& problem, Cell* cells) {
  const Transcripts& batch = problem.batch;
  const int64_t cost = batch.frames * (batch.width + 1) * kCellCost;
  parallel_for(batch.examples * (problem.gradient ? 2 : 1), cost, [&](int64_t first, int64_t last) {
    for (int64_t job = first; job < last; ++job) {
      const TransducerLattice lattice(problem, cells, job % batch.examples);
      const bool from_end = job < batch.examples;
      for (int64_t t = 0; t < lattice.frames; ++t) {
        for (int64_t u = 0; u <= lattice.count; ++u) lattice.sum_paths(from_end, t, u);
      }
      if (from_end) problem.costs[job] = lattice.cost();
    }
  });
}

void write_gradient(const Transducer& problem, Cell* cells) {
  const auto spread = OPWHEEL_FOR_CPU(spread_gradient);
  const DType dtype = problem.dtype;
  const int64_t classes = problem.batch.classes, row_bytes = classes * size_of(dtype);
  for_each_row(problem, cells, [&](const auto& lattice, int64_t t, int64_t u, int64_t offset) {
    void* const out = static_cast<char*>(problem.gradient) + offset;
    if (!lattice.has(t, u) || !problem.normalises) std::memset(out, 0, row_bytes);
    if (!lattice.has(t, u)) return;
    const RowGradient row = lattice.gradient(problem, t, u);
    if (problem.normalises) {
      spread(dtype, static_cast<const char*>(problem.logits) + offset, classes,
             lattice.at(t, u).normaliser.largest, row, out);
    }
    set_element(dtype, out, lattice.blank, row.at_blank);
    set_element(dtype, out, row.label, row.at_label);
  });
}

}  // namespace

void transducer_loss(const Transducer& problem) {
  const Scratch<Cell> cells = scratch<Cell>(problem.cells());
  find_steps(problem, cells.get());
  sum_lattices(problem, cells.get());
  if (problem.gradient) write_gradient(problem, cells.get());
}

}  // namespace opwheel::kernels
