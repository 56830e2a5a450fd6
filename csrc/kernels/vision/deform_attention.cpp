#include "kernels/vision/deform_attention.h"

#include <cstring>
#include <vector>

#include "kernels/common/memory.h"
#include "kernels/common/parallel.h"

namespace opwheel::kernels {
namespace {

class Heads {
 public:
  explicit Heads(const DeformAttention& problem)
      : problem_(problem),
        samples_(problem.levels.count * problem.points),
        row_bytes_(problem.channels * size_of(problem.dtype)),
        zeros_(problem.channels) {
    for (int64_t i = 0; i < samples_; ++i) {
      const int64_t level = i / problem.points;
      heights_.push_back(static_cast<int32_t>(problem.levels.shapes[2 * level]));
      widths_.push_back(static_cast<int32_t>(problem.levels.shapes[2 * level + 1]));
      starts_.push_back(static_cast<int32_t>(problem.levels.starts[level]));
    }
  }

  int64_t count() const { return problem_.images * problem_.heads; }
  int64_t query_cost() const { return samples_ * problem_.channels; }

  // In `value` a head's rows lie a power of two apart, and so share few sets of the cache. Where
  // they are read often, the task gets a copy, which `owner` keeps.
  HeadTask task(int64_t number, int64_t begin, int64_t end, Scratch<char>& owner) const {
    const int64_t image = number / problem_.heads, head = number % problem_.heads;
    const char* rows = static_cast<const char*>(problem_.value) +
                       (image * problem_.pixels * problem_.heads + head) * row_bytes_;
    int64_t row_step = problem_.heads * problem_.channels;
    if (problem_.heads > 1 && (end - begin) * samples_ > problem_.pixels) {
      owner = scratch<char>(problem_.pixels, row_bytes_);
      for (int64_t i = 0; i < problem_.pixels; ++i) {
        std::memcpy(&owner[i * row_bytes_], rows + i * problem_.heads * row_bytes_, row_bytes_);
      }
      rows = owner.get();
      row_step = problem_.channels;
    }
    const SampleLevels levels{heights_.data(), widths_.data(), starts_.data()};
    return {image, head, begin, end, levels, rows, row_step, zeros_.data()};
  }

 private:
  const DeformAttention& problem_;
  int64_t samples_, row_bytes_;
  std::vector<double> zeros_;
  std::vector<int32_t> heights_, widths_, starts_;
};

}  // namespace

bool levels_fit(const Levels& levels, int64_t pixels) {
  bool all_fit = true;
  for (int64_t i = 0; i < levels.count; ++i) all_fit &= level_fits(levels, i, pixels);
  return all_fit;
}

void deform_attention(const DeformAttention& problem, void* out) {
  const Heads heads(problem);
  const auto attend_to = OPWHEEL_FOR_CPU(attend);
  parallel_for_batches(heads.count(), problem.queries, heads.query_cost(),
                       [&](int64_t head, int64_t begin, int64_t end) {
                         Scratch<char> copy;
                         const auto totals = scratch<double>(problem.channels);
                         attend_to(problem, heads.task(head, begin, end, copy), totals.get(), out);
                       });
}

// A head is one thread's alone, so it needs no atomics and adds in a fixed order.
void deform_attention_backward(const DeformAttention& problem, const void* out_grad,
                               AttentionGrads grads) {
  const Heads heads(problem);
  const auto go_back = OPWHEEL_FOR_CPU(attend_backward);
  const int64_t rows = problem.pixels + 1, row_bytes = problem.channels * size_of(problem.dtype);
  const int64_t cost = problem.queries * heads.query_cost() + rows * problem.channels;
  parallel_for(heads.count(), cost, [&](int64_t begin, int64_t end) {
    const auto sums = scratch<char>(rows, row_bytes);
    const auto totals = scratch<double>(rows, problem.channels);
    for (int64_t head = begin; head < end; ++head) {
      std::memset(sums.get(), 0, rows * row_bytes);
      std::vector<int64_t> counts(rows);
      Scratch<char> copy;
      go_back(problem, heads.task(head, 0, problem.queries, copy), out_grad,
              {sums.get(), counts.data(), totals.get()}, grads);
    }
  });
}

}  // namespace opwheel::kernels
