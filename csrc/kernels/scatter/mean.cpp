#include "kernels/scatter/mean.h"

#include "kernels/common/combine.h"
#include "kernels/common/memory.h"
#include "kernels/common/parallel.h"
#include "kernels/common/simd.h"

namespace opwheel::kernels {
namespace {

template <class SizeOf>
void divide(const Extents& extents, Reduce rounding, DType dtype, const void* sums, void* out,
            const SizeOf& size_of_group) {
  const int64_t width = extents.width;
  visit_floating_or_int64(dtype, [&](auto element) {
    using T = decltype(element);
    const auto divide_rows = [&](int64_t batch, int64_t begin, int64_t end) {
      for (int64_t group = begin; group < end; ++group) {
        const int64_t row = (batch * extents.groups + group) * width;
        for (int64_t k = 0; k < width; ++k) {
          const Wide<T> sum = load<1>(static_cast<const T*>(sums) + row + k);
          store<1>(static_cast<T*>(out) + row + k,
                   mean_of<Wide<T>>(sum, size_of_group(batch, group, k), rounding));
        }
      }
    };
    parallel_for_batches(extents.batches, extents.groups, width, divide_rows);
  });
}

}  // namespace

void divide_by_group_size(const GroupIndex& groups, Reduce rounding, DType dtype, const void* sums,
                          void* out) {
  const int64_t columns = groups.index_width(), batch_size = groups.groups * columns;
  const auto sizes = scratch<int64_t>(groups.index_batches(), groups.groups, columns);
  fill_zero(sizes.get(), groups.index_batches() * batch_size * sizeof(int64_t));
  const auto count = [&](int64_t batch, int64_t first, int64_t last) {
    const int64_t* index = groups.of_batch(batch);
    int64_t* batch_sizes = sizes.get() + batch * batch_size;
    for (int64_t member = 0, members = groups.members; member < members; ++member) {
      for (int64_t k = first; k < last; ++k)
        ++batch_sizes[index[member * columns + k] * columns + k];
    }
  };
  parallel_for_columns(groups.index_batches(), columns, groups.members, count);

  const int64_t batch_stride = groups.per_batch ? batch_size : 0;
  const bool per_column = groups.per_column;
  divide(groups, rounding, dtype, sums, out, [&](int64_t batch, int64_t group, int64_t k) {
    return sizes[batch * batch_stride + group * columns + (per_column ? k : 0)];
  });
}

void divide_by_segment_size(const Segments& groups, Reduce rounding, DType dtype, const void* sums,
                            void* out) {
  divide(groups, rounding, dtype, sums, out, [&](int64_t batch, int64_t group, int64_t) {
    return groups.of_batch(batch)[group + 1] - groups.of_batch(batch)[group];
  });
}

}  // namespace opwheel::kernels
