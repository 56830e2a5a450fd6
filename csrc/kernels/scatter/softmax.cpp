#include "kernels/scatter/softmax.h"

#include <algorithm>
#include <limits>

#include "kernels/common/memory.h"
#include "kernels/common/parallel.h"

namespace opwheel::kernels {
namespace {

// Sorting would cost more than all of this. The count of parts depends on the shapes alone, and so
// does the order of every sum.
template <class T>
void softmax_in_tables(const Softmax& operands, const GroupIndex& groups) {
  constexpr int64_t kSmallestPart = 32768, kMembersPerGroup = 8, kMostParts = 8;
  const int64_t members = groups.members, width = groups.width, size = groups.groups * width;
  const int64_t part = std::max(kSmallestPart / width + 1, kMembersPerGroup * groups.groups);
  int64_t parts = 1;
  while (2 * parts <= std::min(kMostParts, members / part)) parts *= 2;

  const int64_t sums_size = operands.out_grad ? 2 * size : size;
  const auto largest = scratch<T>(parts, size);
  const auto sums = scratch<double>(parts, sums_size);
  const auto run = OPWHEEL_FOR_CPU(softmax_pass);
  const auto in_parts = [&](SoftmaxPass pass) {
    const auto run_part = [&](int64_t part, int64_t first_column, int64_t last_column) {
      T* const own = largest.get() + (pass == SoftmaxPass::Largest ? part * size : 0);
      run(operands, groups, pass,
          {own, sums.get() + part * sums_size, members * part / parts, members * (part + 1) / parts,
           first_column, last_column});
    };
    parallel_for_columns(parts, width, 2 * members / parts, run_part);
  };

  parallel_for(parts * size, 0, [&](int64_t begin, int64_t end) {
    std::fill(largest.get() + begin, largest.get() + end, -std::numeric_limits<T>::infinity());
  });
  in_parts(SoftmaxPass::Largest);
  parallel_for(size, parts, [&](int64_t begin, int64_t end) {
    for (int64_t from = size; from < parts * size; from += size) {
      for (int64_t i = begin; i < end; ++i) largest[i] = std::max(largest[i], largest[from + i]);
    }
  });
  fill_zero(sums.get(), parts * sums_size * sizeof(double));
  in_parts(SoftmaxPass::Powers);
  parallel_for(sums_size, parts, [&](int64_t begin, int64_t end) {
    for (int64_t from = sums_size; from < parts * sums_size; from += sums_size) {
      for (int64_t i = begin; i < end; ++i) sums[i] += sums[from + i];
    }
  });
  parallel_for(members, 2 * width, [&](int64_t begin, int64_t end) {
    run(operands, groups, SoftmaxPass::Shares, {nullptr, sums.get(), begin, end, 0, width});
  });
}

}  // namespace

void softmax(const Softmax& operands, const Segments& segments) {
  const int64_t size = segments.batches * segments.members * segments.width;
  if (size == 0) return;
  if (segments.ptr[0] > 0 || segments.ptr[segments.groups] < segments.members) {
    fill_zero(operands.out, size * size_of(operands.dtype));
  }
  const auto run = OPWHEEL_FOR_CPU(softmax_range);
  const int64_t cost = 4 * segments.members * segments.width / (segments.groups + 1);
  parallel_for_batches(segments.batches, segments.groups, cost,
                       [&](int64_t batch, int64_t begin, int64_t end) {
                         run(operands, segments, batch, begin, end);
                       });
}

void softmax_by_index(const Softmax& operands, const GroupIndex& groups) {
  visit_wide_floating(operands.dtype, [&](auto element) {
    softmax_in_tables<decltype(element)>(operands, groups);
  });
}

}  // namespace opwheel::kernels
