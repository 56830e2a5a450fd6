#include "kernels/sparse/spread_rows.h"

#include <algorithm>
#include <atomic>
#include <numeric>
#include <vector>

#include "kernels/common/careful_sum.h"
#include "kernels/common/index_loop.h"
#include "kernels/common/memory.h"
#include "kernels/common/overflow.h"
#include "kernels/common/parallel.h"

namespace opwheel::kernels {
namespace {

// Found beforehand, since wide rows would push the counts out of the cache.
std::vector<int64_t> ends_of_blocks(const SpmmShape& shape) {
  std::vector<uint8_t> terms(shape.columns);
  std::vector<int64_t> ends(shape.entries / kTermsPerBlock + 1, -1);
  int64_t* next = ends.data();
  for_each_index(shape.col, shape.rowptr[0], shape.rowptr[shape.rows],
                 [&next, terms = terms.data()](int64_t entry, int64_t column) {
                   if (__builtin_expect(++terms[column] % kTermsPerBlock == 0, false))
                     *next++ = entry;
                 });
  ends.resize(next - ends.data() + 1);
  return ends;
}

template <class T>
void spread_columns(const SpmmShape& shape, const Spreading& spreading,
                    const std::vector<int64_t>& ends, int64_t batch, int64_t first_column,
                    int64_t last_column) {
  const int64_t count = last_column - first_column;
  std::vector<int64_t> blocks(ends.size() - 1);
  std::vector<T> sums(blocks.size() * count);
  const auto spread = OPWHEEL_FOR_CPU(spread_rows);
  spread(shape, spreading, {ends.data(), sums.data()}, batch, first_column, last_column);

  const auto row_of = [&](int64_t block) { return shape.col[ends[block]]; };
  std::iota(blocks.begin(), blocks.end(), 0);
  std::stable_sort(blocks.begin(), blocks.end(),
                   [&](int64_t a, int64_t b) { return row_of(a) < row_of(b); });
  std::vector<double> total;
  for (auto block = blocks.begin(); block < blocks.end();) {
    const int64_t row = row_of(*block);
    total.assign(count, 0);
    for (; block < blocks.end() && row_of(*block) == row; ++block) {
      for (int64_t k = 0; k < count; ++k) total[k] += sums[*block * count + k];
    }
    T* const out =
        static_cast<T*>(spreading.out) + (batch * shape.columns + row) * shape.width + first_column;
    for (int64_t k = 0; k < count; ++k) out[k] = static_cast<T>(total[k] + out[k]);
  }
}

}  // namespace

bool transpose_by_spreading(const SpmmShape& shape, const Spreading& spreading) {
  fill_zero(spreading.out, shape.batches * shape.columns * shape.width * size_of(spreading.dtype));
  const auto spread =
      spreading.dtype == DType::Float32 ? spread_columns<float> : spread_columns<double>;
  const std::vector<int64_t> ends = ends_of_blocks(shape);
  std::atomic<bool> fits{true};
  parallel_for_columns(shape.batches, shape.width, shape.entries,
                       [&](int64_t batch, int64_t first, int64_t last) {
                         if (overflows([&] { spread(shape, spreading, ends, batch, first, last); }))
                           fits = false;
                       });
  return fits;
}

}  // namespace opwheel::kernels
