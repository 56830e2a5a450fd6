#include "kernels/common/exp.h"
#include "kernels/common/index_loop.h"
#include "kernels/scatter/softmax.h"

namespace opwheel::kernels {
namespace {

constexpr int64_t kElementsInCache = 2048;

inline void exp_in_place(float* values, int64_t count) {
  for_each_vector<kLanes<float>>(count, [=](auto lanes, int64_t i) {
    store<lanes()>(values + i, exp_of_negative<lanes()>(load<lanes()>(values + i)));
  });
}

inline void exp_in_place(double* values, int64_t count) {
  for (int64_t i = 0; i < count; ++i) values[i] = __builtin_exp(values[i]);
}

// In these two, [first, last) are the elements of one group.
template <class T>
void subtract_largest(const T* src, int64_t first, int64_t last, int64_t width, T* out) {
  for_each_vector<kLanes<T>>(width, [=](auto lanes, int64_t column) {
    constexpr int N = lanes();
    // As upstream, a member that is alone gets 1 even if it is infinite.
    if (last - first == width) {
      const auto alone = load<N>(src + first + column);
      return store<N>(out + first + column, alone == alone ? Vec<T, N>{} : alone);
    }
    auto largest = splat<N>(static_cast<T>(-__builtin_inf()));
    for (int64_t i = first + column; i < last; i += width) largest = max(load<N>(src + i), largest);
    for (int64_t i = first + column; i < last; i += width)
      store<N>(out + i, load<N>(src + i) - largest);
  });
}

template <class T>
void normalise(const T* grad, int64_t first, int64_t last, int64_t width, T* out) {
  for_each_vector<kLanes<T>>(width, [=](auto lanes, int64_t column) {
    constexpr int N = lanes();
    // In float, millions of terms of one size would stop adding up.
    Vec<double, N> total{}, weighted{};
    for (int64_t i = first + column; i < last; i += width) {
      total += convert<double, N>(load<N>(out + i));
      if (grad) weighted += convert<double, N>(load<N>(out + i) * load<N>(grad + i));
    }
    const auto scale = 1 / convert<T, N>(total),
               mean_grad = grad ? convert<T, N>(weighted / total) : Vec<T, N>{};
    for (int64_t i = first + column; i < last; i += width) {
      const auto share = load<N>(out + i) * scale;
      store<N>(out + i, grad ? share * (load<N>(grad + i) - mean_grad) : share);
    }
  });
}

template <class T>
void gradient_from_result(const T* shares, const T* grad, int64_t first, int64_t last,
                          int64_t width, T* out) {
  for_each_vector<kLanes<T>>(width, [=](auto lanes, int64_t column) {
    constexpr int N = lanes();
    Vec<double, N> weighted{};
    for (int64_t i = first + column; i < last; i += width)
      weighted += convert<double, N>(load<N>(shares + i) * load<N>(grad + i));
    const auto mean_grad = convert<T, N>(weighted);
    for (int64_t i = first + column; i < last; i += width)
      store<N>(out + i, load<N>(shares + i) * (load<N>(grad + i) - mean_grad));
  });
}

// Rows are often narrow, so the exponentials of several groups are taken as one flat array.
template <class T>
void softmax_groups(const T* src, const T* grad, const int64_t* ptr, int64_t first_group,
                    int64_t last_group, int64_t width, T* out) {
  for (int64_t begin = first_group, end = begin; begin < last_group; begin = end) {
    for (; end < last_group && (ptr[end] - ptr[begin]) * width < kElementsInCache; ++end) {
      subtract_largest(src, ptr[end] * width, ptr[end + 1] * width, width, out);
    }
    exp_in_place(out + ptr[begin] * width, (ptr[end] - ptr[begin]) * width);
    for (int64_t group = begin; group < end; ++group)
      normalise(grad, ptr[group] * width, ptr[group + 1] * width, width, out);
  }
}

// With Width above 0, that is the width, and the block has all columns.
template <class T, int Width>
void run_pass(const Softmax& operands, const GroupIndex& groups, SoftmaxPass pass,
              const SoftmaxBlock& block) {
  const int64_t width = Width ? Width : groups.width, first = Width ? 0 : block.first_column;
  const int64_t columns = Width ? Width : block.last_column - first;
  const T* const src = static_cast<const T*>(operands.src);
  const T* const grad = static_cast<const T*>(operands.out_grad);
  T *const out = static_cast<T*>(operands.out), *const largest = static_cast<T*>(block.largest);
  double* const sums = block.sums;
  const int64_t *const index = groups.index, sums_width = grad ? 2 * width : width;
  // Calls `body(lanes, at, group, column)`.
  const auto each = [=](int64_t begin, int64_t end,
                        const auto& body) __attribute__((always_inline)) {
    for_each_index(index, begin, end,
                   [&](int64_t member, int64_t group) __attribute__((always_inline)) {
                     for_each_vector<kLanes<double>>(
                         columns, [&](auto lanes, int64_t k) __attribute__((always_inline)) {
                           body(lanes, member * width + first + k, group, first + k);
                         });
                   });
  };

  if (pass == SoftmaxPass::Largest) {
    return each(block.first_member, block.last_member,
                [=](auto lanes, int64_t at, int64_t group, int64_t column) {
                  T* const to = largest + group * width + column;
                  store<lanes()>(to, max(load<lanes()>(src + at), load<lanes()>(to)));
                });
  }
  if (pass == SoftmaxPass::Shares) {
    return each(block.first_member, block.last_member,
                [=](auto lanes, int64_t at, int64_t group, int64_t column) {
                  constexpr int N = lanes();
                  const double* const own = sums + group * sums_width + column;
                  // Rounded as in a run, so that an index and pointers give the same.
                  const auto share = load<N>(out + at) * (1 / convert<T, N>(load<N>(own)));
                  if (!grad) return store<N>(out + at, share);
                  const auto mean_grad = load<N>(own + width) / load<N>(own);
                  store<N>(out + at, share * convert<T, N>(convert<double, N>(load<N>(grad + at)) -
                                                           mean_grad));
                });
  }
  const int64_t step = kElementsInCache / columns + 1;
  for (int64_t begin = block.first_member; begin < block.last_member; begin += step) {
    const int64_t end = min(begin + step, block.last_member);
    each(begin, end, [=](auto lanes, int64_t at, int64_t group, int64_t column) {
      constexpr int N = lanes();
      store<N>(out + at, load<N>(src + at) - load<N>(largest + group * width + column));
    });
    const int64_t together = columns == width ? end - begin : 1;
    for (int64_t member = begin; member < end; member += together) {
      exp_in_place(out + member * width + first, together * columns);
    }
    each(begin, end, [=](auto lanes, int64_t at, int64_t group, int64_t column) {
      constexpr int N = lanes();
      double* const to = sums + group * sums_width + column;
      const auto power = convert<double, N>(load<N>(out + at));
      store<N>(to, load<N>(to) + power);
      if (grad)
        store<N>(to + width, load<N>(to + width) + power * convert<double, N>(load<N>(grad + at)));
    });
  }
}

}  // namespace

template <>
void softmax_pass<kIsa>(const Softmax& operands, const GroupIndex& groups, SoftmaxPass pass,
                        const SoftmaxBlock& block) {
  visit_wide_floating(operands.dtype, [&](auto element) {
    using T = decltype(element);
    const auto fitted = groups.width == 1   ? run_pass<T, 1>
                        : groups.width == 2 ? run_pass<T, 2>
                        : groups.width == 4 ? run_pass<T, 4>
                        : groups.width == 8 ? run_pass<T, 8>
                                            : run_pass<T, 0>;
    fitted(operands, groups, pass, block);
  });
}

template <>
void softmax_range<kIsa>(const Softmax& operands, const Segments& segments, int64_t batch,
                         int64_t first_group, int64_t last_group) {
  visit_wide_floating(operands.dtype, [&](auto element) {
    using T = decltype(element);
    const int64_t start = batch * segments.members * segments.width;
    const T* grad = operands.out_grad ? static_cast<const T*>(operands.out_grad) + start : nullptr;
    const T* const src = static_cast<const T*>(operands.src) + start;
    T* const out = static_cast<T*>(operands.out) + start;
    const int64_t *const ptr = segments.ptr, width = segments.width;
    if (!operands.src_is_result)
      return softmax_groups(src, grad, ptr, first_group, last_group, width, out);
    for (int64_t group = first_group; group < last_group; ++group)
      gradient_from_result(src, grad, ptr[group] * width, ptr[group + 1] * width, width, out);
  });
}

}  // namespace opwheel::kernels
