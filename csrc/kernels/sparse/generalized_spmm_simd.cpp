#include "kernels/common/combine.h"
#include "kernels/common/simd.h"
#include "kernels/sparse/generalized_spmm.h"

namespace opwheel::kernels {
namespace {

using Target = MessagePass::Target;

// One entry. Its message is scale * (left op input), where `left` is a relation or the value.
template <class T>
struct Entry {
  Entry(const Messages& messages, const MessagePass& pass, int64_t i)
      : add(messages.add),
        value(static_cast<const T*>(messages.values)[i]),
        scale(messages.layer ? value : 1),
        relation(messages.layer ? row_of(messages.relation, messages.layer[i], messages) : nullptr),
        input(row_of(messages.input, messages.column[i], messages)),
        out_grad(pass.out_grad ? row_of(pass.out_grad, messages.row[i], messages) : nullptr),
        result(pass.result ? row_of(pass.result, messages.row[i], messages) : nullptr) {}

  static const T* row_of(const void* matrix, int64_t row, const Messages& messages) {
    return static_cast<const T*>(matrix) + row * messages.width;
  }

  // The message itself, or what it adds to one of the gradients.
  template <Target Wanted, int N>
  Vec<T, N> term(int64_t i) const {
    const auto left = relation ? load<N>(relation + i) : splat<N>(value),
               right = load<N>(input + i);
    const auto combined = add ? left + right : left * right;
    if constexpr (Wanted == Target::Result) return combined * scale;
    const auto grad = load<N>(out_grad + i);
    Vec<T, N> share;
    if constexpr (Wanted == Target::Values) {
      share = relation ? grad * combined : add ? grad : grad * right;
    } else {
      share = add ? grad * scale : grad * scale * (Wanted == Target::Input ? left : right);
    }
    if (!result) return share;
    return combined * scale == load<N>(result + i) ? share : Vec<T, N>{};
  }

  bool add;
  T value, scale;
  const T *relation, *input, *out_grad, *result;
};

// Asks for the rows that lie anywhere in memory. GCC drops a call to a function that only
// prefetches, unless it is inlined first.
template <Target Wanted, class T>
[[gnu::always_inline]] inline void prefetch(const Messages& messages, const MessagePass& pass,
                                            int64_t position) {
  constexpr int64_t kAhead = 8, kLine = kCacheLineBytes / sizeof(T);
  if (position + 2 * kAhead >= messages.entries) return;
  if (pass.order) {
    const int64_t later = pass.order[position + 2 * kAhead];
    __builtin_prefetch(messages.row + later);
    __builtin_prefetch(messages.column + later);
    __builtin_prefetch(static_cast<const T*>(messages.values) + later);
    if (messages.layer) __builtin_prefetch(messages.layer + later);
  }
  const Entry<T> entry(messages, pass,
                       pass.order ? pass.order[position + kAhead] : position + kAhead);
  for (int64_t i = 0; i < min(messages.width, 8 * kLine); i += kLine) {
    if (Wanted != Target::Input) __builtin_prefetch(entry.input + i);
    if (Wanted != Target::Result) __builtin_prefetch(entry.out_grad + i);
    if (entry.result) __builtin_prefetch(entry.result + i);
  }
}

template <Target Wanted, Reduce R, class T>
void fill_rows(const Messages messages, const MessagePass pass, int64_t begin, int64_t end) {
  constexpr T kStart = identity<R, T>();
  const T limit = static_cast<T>(R == Reduce::Min ? pass.limit : -pass.limit);
  for (int64_t group = begin; group < end; ++group) {
    T* out = static_cast<T*>(pass.out) + group * messages.width;
    for_each_vector<kLanes<T>>(messages.width, [=](auto lanes, int64_t i) {
      store<lanes()>(out + i, splat<lanes()>(kStart));
    });
    for (int64_t position = pass.ptr[group]; position < pass.ptr[group + 1]; ++position) {
      prefetch<Wanted, T>(messages, pass, position);
      const Entry<T> entry(messages, pass, pass.order ? pass.order[position] : position);
      for_each_vector<kLanes<T>>(messages.width, [=](auto lanes, int64_t i) {
        constexpr int N = lanes();
        store<N>(out + i, combine<R>(load<N>(out + i), entry.template term<Wanted, N>(i)));
      });
    }
    for (int64_t i = 0; R != Reduce::Sum && i < messages.width; ++i)
      out[i] = out[i] == kStart ? limit : out[i];
  }
}

template <class T>
void fill_values(const Messages messages, const MessagePass pass, int64_t begin, int64_t end) {
  for (int64_t position = begin; position < end; ++position) {
    prefetch<Target::Values, T>(messages, pass, position);
    const Entry<T> entry(messages, pass, position);
    Vec<T, kLanes<T>> wide_sum{};
    T sum = 0;
    for_each_vector<kLanes<T>>(messages.width, [&](auto lanes, int64_t i) {
      constexpr int N = lanes();
      const auto term = entry.template term<Target::Values, N>(i);
      if constexpr (N == kLanes<T>) {
        wide_sum += term;
      } else {
        sum += sum_of<T, N>(term);
      }
    });
    static_cast<T*>(pass.out)[position] = sum + sum_of<T, kLanes<T>>(wide_sum);
  }
}

template <class T>
auto* function_for(Target target, Reduce reduce) {
  if (target == Target::Values) return fill_values<T>;
  if (target == Target::Relation) return fill_rows<Target::Relation, Reduce::Sum, T>;
  if (target == Target::Input) return fill_rows<Target::Input, Reduce::Sum, T>;
  if (reduce == Reduce::Min) return fill_rows<Target::Result, Reduce::Min, T>;
  if (reduce == Reduce::Max) return fill_rows<Target::Result, Reduce::Max, T>;
  return fill_rows<Target::Result, Reduce::Sum, T>;
}

}  // namespace

template <>
void pass_messages<kIsa>(const Messages& messages, const MessagePass& pass, int64_t begin,
                         int64_t end) {
  visit_wide_floating(messages.dtype, [&](auto element) {
    function_for<decltype(element)>(pass.target, messages.reduce)(messages, pass, begin, end);
  });
}

}  // namespace opwheel::kernels
