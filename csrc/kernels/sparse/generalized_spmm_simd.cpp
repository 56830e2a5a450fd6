#include "kernels/common/careful_sum.h"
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

  // The message itself, or what it adds to one of the gradients, worked out in the type A.
  template <Target Wanted, int N, class A = T>
  Vec<A, N> term(int64_t i) const {
    const auto left = convert<A, N>(relation ? load<N>(relation + i) : splat<N>(value)),
               right = convert<A, N>(load<N>(input + i));
    const auto combined = add ? left + right : left * right;
    if constexpr (Wanted == Target::Result) return combined * A{scale};
    const auto grad = convert<A, N>(load<N>(out_grad + i));
    Vec<A, N> share;
    if constexpr (Wanted == Target::Values) {
      share = relation ? grad * combined : add ? grad : grad * right;
    } else {
      share = add ? grad * A{scale} : grad * A{scale} * (Wanted == Target::Input ? left : right);
    }
    if (!result) return share;
    return term<Target::Result, N>(i) == load<N>(result + i) ? share : Vec<A, N>{};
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
void fill_rows(const Messages messages, const MessagePass pass, double* totals, int64_t begin,
               int64_t end) {
  constexpr T kStart = identity<R, T>();
  const T limit = static_cast<T>(R == Reduce::Min ? pass.limit : -pass.limit);
  for (int64_t group = begin; group < end; ++group) {
    T* out = static_cast<T*>(pass.out) + group * messages.width;
    for_each_vector<kLanes<T>>(messages.width, [=](auto lanes, int64_t i) {
      store<lanes()>(out + i, splat<lanes()>(kStart));
    });
    const int64_t first = pass.ptr[group], last = pass.ptr[group + 1];
    // See Note [Sums of groups].
    const bool is_long = R == Reduce::Sum && last - first > kTermsPerBlock;
    for (int64_t i = 0; is_long && i < messages.width; ++i) totals[i] = 0;
    for (int64_t position = first; position < last; ++position) {
      prefetch<Wanted, T>(messages, pass, position);
      const Entry<T> entry(messages, pass, pass.order ? pass.order[position] : position);
      for_each_vector<kLanes<T>>(messages.width, [=](auto lanes, int64_t i) {
        constexpr int N = lanes();
        store<N>(out + i, combine<R>(load<N>(out + i), entry.template term<Wanted, N>(i)));
      });
      if (!is_long || (position - first + 1) % kTermsPerBlock != 0) continue;
      for (int64_t i = 0; i < messages.width; ++i) {
        totals[i] += out[i];
        out[i] = 0;
      }
    }
    for (int64_t i = 0; is_long && i < messages.width; ++i)
      out[i] = static_cast<T>(totals[i] + out[i]);
    for (int64_t i = 0; R != Reduce::Sum && i < messages.width; ++i)
      out[i] = out[i] == kStart ? limit : out[i];
  }
}

template <class T>
void fill_values(const Messages messages, const MessagePass pass, double*, int64_t begin,
                 int64_t end) {
  constexpr int64_t kBlock = kLanes<T> * kTermsPerBlock;
  for (int64_t position = begin; position < end; ++position) {
    prefetch<Target::Values, T>(messages, pass, position);
    const Entry<T> entry(messages, pass, position);
    double total = 0;
    for (int64_t block = 0; block < messages.width; block += kBlock) {
      Vec<T, kLanes<T>> wide_sum{};
      T sum = 0;
      const auto add = [&](auto lanes, int64_t i) {
        constexpr int N = lanes();
        const auto term = entry.template term<Target::Values, N>(i);
        if constexpr (N == kLanes<T>) {
          wide_sum += term;
        } else {
          sum += sum_of<T, N>(term);
        }
      };
      for_each_vector<kLanes<T>>(min(block + kBlock, messages.width), add, block);
      total += sum + sum_of<T, kLanes<T>>(wide_sum);
    }
    static_cast<T*>(pass.out)[position] = static_cast<T>(total);
  }
}

template <Target Wanted>
void mend_rows(const Messages& messages, const MessagePass& pass, int64_t begin, int64_t end) {
  for (int64_t group = begin; group < end; ++group) {
    float* const out = static_cast<float*>(pass.out) + group * messages.width;
    for (int64_t i = 0; i < messages.width; ++i) {
      if (__builtin_isfinite(out[i])) continue;
      double total = 0;
      for (int64_t position = pass.ptr[group]; position < pass.ptr[group + 1]; ++position) {
        const Entry<float> entry(messages, pass, pass.order ? pass.order[position] : position);
        total += entry.term<Wanted, 1, double>(i);
      }
      out[i] = static_cast<float>(total);
    }
  }
}

void mend_values(const Messages& messages, const MessagePass& pass, int64_t begin, int64_t end) {
  float* const out = static_cast<float*>(pass.out);
  for (int64_t position = begin; position < end; ++position) {
    if (__builtin_isfinite(out[position])) continue;
    const Entry<float> entry(messages, pass, position);
    double total = 0;
    for (int64_t i = 0; i < messages.width; ++i) total += entry.term<Target::Values, 1, double>(i);
    out[position] = static_cast<float>(total);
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
void pass_messages<kIsa>(const Messages& messages, const MessagePass& pass, double* totals,
                         int64_t begin, int64_t end) {
  visit_wide_floating(messages.dtype, [&](auto element) {
    function_for<decltype(element)>(pass.target, messages.reduce)(messages, pass, totals, begin,
                                                                  end);
  });
}

template <>
void mend_messages<kIsa>(const Messages& messages, const MessagePass& pass, int64_t begin,
                         int64_t end) {
  if (messages.dtype != DType::Float32) return;
  const auto mend = pass.target == Target::Values     ? mend_values
                    : pass.target == Target::Relation ? mend_rows<Target::Relation>
                    : pass.target == Target::Input    ? mend_rows<Target::Input>
                                                      : mend_rows<Target::Result>;
  mend(messages, pass, begin, end);
}

}  // namespace opwheel::kernels
