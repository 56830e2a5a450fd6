#include <cmath>

#include "kernels/common/atomic_sums.cuh"
#include "kernels/common/fold_groups.cuh"
#include "kernels/common/packed_rows.cuh"
#include "kernels/common/sum_per_item.cuh"
#include "kernels/sparse/generalized_spmm.h"

namespace opwheel::kernels::cuda {
namespace {

// Up to this width, atomic additions move less memory than sorting the entries does.
constexpr int64_t kWidestForAtomics = 16;

// Sums are float64: Note [Sums of groups].
template <class T, class Sum, int N>
__device__ Pack<T, N> rounded(Pack<Sum, N> sums) {
  Pack<T, N> pack;
  OPWHEEL_CUDA_UNROLL
  for (int n = 0; n < N; ++n) pack.at[n] = static_cast<T>(sums.at[n]);
  return pack;
}

// The operands, in packs. A message is scale * (left op right), where `left` is a relation or the
// value, and `right` is the input.
template <class T, int N>
struct Operands {
  using Value = Pack<T, N>;

  struct Message {
    template <class A>
    __device__ A combined(int n) const {
      return add ? A{left.at[n]} + right.at[n] : A{left.at[n]} * right.at[n];
    }
    __device__ T sent(int n) const { return combined<T>(n) * scale; }

    Value left, right;
    T scale;
    bool add;
  };

  __device__ Message message(int64_t entry, int64_t pack) const {
    const T value = values[entry];
    Message message{{}, input[column[entry] * packs + pack], layer ? value : 1, add};
    OPWHEEL_CUDA_UNROLL
    for (T& each : message.left.at) each = value;
    if (layer) message.left = relation[layer[entry] * packs + pack];
    return message;
  }

  // What a message adds to a gradient: `share(message, n, grad)`, where it counts.
  template <class Share>
  __device__ Pack<double, N> gradient(int64_t entry, int64_t pack, Share share) const {
    const Message own = message(entry, pack);
    const int64_t at = row[entry] * packs + pack;
    const Value grad = out_grad[at], best = result ? result[at] : Value{};
    Pack<double, N> shares;
    OPWHEEL_CUDA_UNROLL
    for (int n = 0; n < N; ++n) {
      shares.at[n] = !result || own.sent(n) == best.at[n] ? share(own, n, grad.at[n]) : 0;
    }
    return shares;
  }

  bool add;
  int64_t packs;
  const int64_t *row, *column, *layer;
  const T* values;
  const Value *relation, *input, *out_grad, *result;
};

// A min is a max of the negated messages, which halves the code for the two.
template <class T, int N, Reduce R>
struct ResultTerms {
  using Value = Pack<std::conditional_t<R == Reduce::Sum, double, T>, N>;

  __device__ Value term(int64_t member, int64_t pack) const {
    const auto message = operands.message(order ? order[member] : member, pack);
    Value sent;
    OPWHEEL_CUDA_UNROLL
    for (int n = 0; n < N; ++n) {
      if constexpr (R == Reduce::Sum) {
        sent.at[n] = message.template combined<double>(n) * message.scale;
      } else {
        sent.at[n] = sign * message.sent(n);
      }
    }
    return sent;
  }

  __device__ void store(int64_t row, int64_t pack, Value folded) const {
    if constexpr (R == Reduce::Max) {
      constexpr T kNothing = identity<R, T>();
      OPWHEEL_CUDA_UNROLL
      for (T& each : folded.at) each = sign * (each == kNothing ? -limit : each);
    }
    out[row * operands.packs + pack] = rounded<T>(folded);
  }

  Operands<T, N> operands;
  const int64_t* order;
  T sign, limit;
  Pack<T, N>* out;
};

// The gradient of the input or of the relations.
template <class T, int N>
struct FactorTerms {
  using Value = Pack<double, N>;

  __device__ Value term(int64_t member, int64_t pack) const {
    const auto share = [&](const typename Operands<T, N>::Message& message, int n, double grad) {
      const T other = of_input ? message.left.at[n] : message.right.at[n];
      return message.add ? grad * message.scale : grad * message.scale * other;
    };
    return operands.gradient(order ? order[member] : member, pack, share);
  }

  __device__ void store(int64_t group, int64_t pack, Value sum) const {
    out[group * operands.packs + pack] = rounded<T>(sum);
  }

  Operands<T, N> operands;
  const int64_t* order;
  bool of_input;
  Pack<T, N>* out;
};

template <class T, int N>
struct ValueSums {
  __device__ double share(int64_t entry, int first, int step) const {
    const auto share = [&](const typename Operands<T, N>::Message& message, int n, double grad) {
      if (operands.layer) return grad * message.template combined<double>(n);
      return message.add ? grad : grad * message.right.at[n];
    };
    double sum = 0;
    OPWHEEL_CUDA_UNROLL_4
    for (int64_t pack = first; pack < operands.packs; pack += step) {
      const Pack<double, N> shares = operands.gradient(entry, pack, share);
      OPWHEEL_CUDA_UNROLL
      for (const double each : shares.at) sum += each;
    }
    return sum;
  }

  __device__ void store(int64_t entry, double sum) const { out[entry] = static_cast<T>(sum); }

  Operands<T, N> operands;
  T* out;
};

template <class T, int N>
__global__ void scatter_to_input(FactorTerms<T, N> terms, int64_t entries, double* out) {
  const int64_t packs = terms.operands.packs;
  for (const int64_t at : each_thread(entries * packs)) {
    const int64_t entry = at / packs, pack = at - entry * packs;
    const Pack<double, N> shares = terms.term(entry, pack);
    double* const sums = out + (terms.operands.column[entry] * packs + pack) * N;
    OPWHEEL_CUDA_UNROLL
    for (int n = 0; n < N; ++n) {
      if (shares.at[n] != 0) atomic_add(sums + n, shares.at[n]);
    }
  }
}

template <class T, int N>
class Passes {
 public:
  using Value = Pack<T, N>;

  explicit Passes(const Messages& messages)
      : messages_(messages),
        relation_(messages.relation, messages.layers, messages.width),
        input_(messages.input, messages.columns, messages.width),
        operands_{messages.add,    messages.width / N, messages.row,
                  messages.column, messages.layer,     static_cast<const T*>(messages.values),
                  relation_.get(), input_.get(),       nullptr,
                  nullptr} {}

  void forward(double limit, void* out) const {
    if (messages_.reduce == Reduce::Sum) return fold_by_row<Reduce::Sum>(1, 0, out);
    fold_by_row<Reduce::Max>(messages_.reduce == Reduce::Min ? -1 : 1, static_cast<T>(limit), out);
  }

  void backward(const void* out_grad, const MessageGradients& gradients) const {
    // Worked out again, since a result that was rounded to 16 bits equals none of its messages.
    const Scratch<Value> result(has_winner(messages_.reduce) ? messages_.rows : 0, operands_.packs);
    if (result.get()) forward(NAN, result.get());
    const PackedRows<T, N> grad(out_grad, messages_.rows, messages_.width);
    Operands<T, N> operands = operands_;
    operands.out_grad = grad.get();
    operands.result = result.get();

    if (gradients.values) {
      sum_per_item(ValueSums<T, N>{operands, static_cast<T*>(gradients.values)}, messages_.entries,
                   operands.packs);
    }
    if (gradients.relation) {
      const FactorTerms<T, N> terms{operands, nullptr, false,
                                    static_cast<Value*>(gradients.relation)};
      fold_by<Reduce::Sum>(messages_.layer, messages_.layers, false, terms);
    }
    if (!gradients.input) return;
    const FactorTerms<T, N> terms{operands, nullptr, true, static_cast<Value*>(gradients.input)};
    if (call().deterministic || messages_.width > kWidestForAtomics) {
      return fold_by<Reduce::Sum>(messages_.column, messages_.columns, false, terms);
    }
    const auto add = [&](double* sums) {
      launch_threads(scatter_to_input<T, N>, messages_.entries * operands.packs, terms,
                     messages_.entries, sums);
    };
    sum_atomically<T>(nullptr, messages_.columns * messages_.width,
                      static_cast<T*>(gradients.input), add);
  }

 private:
  template <Reduce R>
  void fold_by_row(T sign, T limit, void* out) const {
    fold_by<R>(messages_.row, messages_.rows, messages_.rows_are_sorted,
               ResultTerms<T, N, R>{operands_, nullptr, sign, limit, static_cast<Value*>(out)});
  }

  template <Reduce R, class Terms>
  void fold_by(const int64_t* index, int64_t groups, bool is_sorted, Terms terms) const {
    if (operands_.packs == 0) return;
    const int64_t entries = messages_.entries;
    const Scratch<int64_t> ptr(groups + 1), order(is_sorted ? 0 : entries);
    if (is_sorted) {
      cuda::pointers_from_sorted(index, entries, groups, ptr.get());
    } else {
      cuda::sort_by_group(index, entries, groups, ptr.get(), order.get());
    }
    terms.order = order.get();
    fold_groups<R>(terms, {ptr.get(), groups, entries, operands_.packs});
  }

  Messages messages_;
  PackedRows<T, N> relation_, input_;
  Operands<T, N> operands_;
};

template <class Body>
void visit_passes(const Messages& messages, const Body& body) {
  visit_wide_floating(messages.dtype, [&](auto element) {
    using T = decltype(element);
    visit_pack<T>(messages.width,
                  [&](auto pack) { body(Passes<T, decltype(pack)::value>(messages)); });
  });
}

}  // namespace

void reduce_messages(const Messages& messages, double limit, void* out) {
  visit_passes(messages, [&](const auto& passes) { passes.forward(limit, out); });
}
OPWHEEL_CUDA_TWIN(reduce_messages);

void reduce_messages_backward(const Messages& messages, const void* out_grad,
                              const MessageGradients& gradients) {
  visit_passes(messages, [&](const auto& passes) { passes.backward(out_grad, gradients); });
}
OPWHEEL_CUDA_TWIN(reduce_messages_backward);

}  // namespace opwheel::kernels::cuda
