// lfilter.
#include <algorithm>

#include "kernels/audio/filter.h"
#include "ops/checks.h"
#include "ops/out.h"
#include "ops/table_lines.h"
#include "ops/tensors.h"

namespace opwheel::ops {
namespace {

void check_waveform(std::string_view name, const Tensor& waveform) {
  check_floating(name, waveform);
  check_rank_at_least(name, waveform, 1);
}

int64_t length_of(const Tensor& waveform) { return waveform.size(waveform.dim() - 1); }
int64_t rows_of(const Tensor& waveform) { return product(waveform.shape(), 0, waveform.dim() - 1); }

// In float64. All their dimensions but the last are the waveform's, up to its last.
OptionalTensor checked_coefficients(std::string_view name, const OptionalTensor& given,
                                    std::string_view waveform_name, const Tensor& waveform) {
  if (!given) return {};
  check_waveform(name, *given);
  const Shape own = given->shape(), whole = waveform.shape();
  if (own.back() == 0) fail(name, " must hold a coefficient, but has shape ", own);
  if (own.size() > whole.size() || !std::equal(own.rbegin() + 1, own.rend(), whole.rbegin() + 1)) {
    fail(name, " has shape ", own, ", so ", waveform_name, " must have the sizes ",
         Shape(own.begin(), own.end() - 1), " just before its last, but has shape ", whole);
  }
  return dense(*given, DType::Float64);
}

kernels::Coefficients for_kernel(const OptionalTensor& coefficients) {
  if (!coefficients) return {nullptr, 1, 1};
  return {data_of<double>(*coefficients), rows_of(*coefficients), length_of(*coefficients)};
}

void check_leads(const Tensor& a) {
  if (OPWHEEL_KERNEL(have_leads)(for_kernel(a))) return;
  const Tensor values = on_host(a);
  const kernels::Coefficients filters = for_kernel(values);
  int64_t i = 0;
  while (i + 1 < filters.filters && filters.at(i, 0) != 0) ++i;
  fail("a_coeffs starts with 0 in filter ", i, ", but the result is divided by that");
}

Tensor filtered(const Tensor& waveform, const OptionalTensor& a, const OptionalTensor& b,
                bool reverse, const OptionalTensor& padded) {
  if (padded && waveform.numel() == 0) return dense_copy(*padded, padded->dtype());
  const DType dtype = wide(waveform.dtype());
  const Tensor out = allocate(padded ? padded->shape() : waveform.shape(), dtype);
  if (waveform.numel() > 0) {
    const Tensor samples = dense(waveform, dtype);
    const OptionalTensor before = dense(padded, dtype);
    OPWHEEL_KERNEL(filter)({dtype, rows_of(waveform), length_of(waveform), for_kernel(a),
                            for_kernel(b), reverse, samples.data(), data_or_null(before)},
                           out.data());
  }
  return dense(out, waveform.dtype());
}

Tensor lfilter(const Tensor& waveform, const OptionalTensor& a_coeffs,
               const OptionalTensor& b_coeffs, bool reverse) {
  check_waveform("waveform", waveform);
  const OptionalTensor a = checked_coefficients("a_coeffs", a_coeffs, "waveform", waveform);
  const OptionalTensor b = checked_coefficients("b_coeffs", b_coeffs, "waveform", waveform);
  if (a) check_leads(*a);
  return filtered(waveform, a, b, reverse, {});
}

Tensor lfilter_core_loop(const Tensor& windows, const Tensor& a_flipped, const Tensor& padded) {
  constexpr std::string_view kWindows = "input_signal_windows", kPadded = "padded_output_waveform";
  check_waveform(kWindows, windows);
  const OptionalTensor a = checked_coefficients("a_coeff_flipped", a_flipped, kWindows, windows);
  check_dtype(kPadded, padded, windows.dtype());
  const int64_t length = length_of(windows) + length_of(a_flipped) - 1;
  check_shape(kPadded, padded, with_size(windows.shape(), windows.dim() - 1, length));
  check_writable(padded, kPadded);
  return filtered(windows, a, {}, false, padded);
}

Tensor lagged_products(const Tensor& later, const Tensor& earlier, int64_t lags) {
  check_waveform("later", later);
  check_floating("earlier", earlier);
  check_shape("earlier", earlier, later.shape());
  check_between("lags", lags, 1, kMostBytes);
  const Tensor out = allocate(with_size(later.shape(), later.dim() - 1, lags), DType::Float64);
  const Tensor left = dense(later, DType::Float64), right = dense(earlier, DType::Float64);
  OPWHEEL_KERNEL(lagged_products)(
      {rows_of(later), length_of(later), lags, data_of<double>(left), data_of<double>(right)},
      data_of<double>(out));
  return dense(out, later.dtype());
}

// The coefficients' derivatives are sums whose terms cancel, so those terms are float64, whose
// number torch has as 7. Autograd adds up the gradients of the rows that share a filter.
#define WIDE(tensor) "aten.to.dtype(" tensor ", 7)"
#define OUTPUT "lfilter(" WIDE("waveform") ", a_coeffs, b_coeffs, reverse)"
#define BACKWARDS "False if reverse else True"
#define ADJOINT "lfilter(" WIDE("grad") ", a_coeffs, None, " BACKWARDS ")"
#define GRADIENT_BY_LAG(signal, coeffs)                                                          \
  "_lagged_products(" signal " if reverse else " ADJOINT ", " ADJOINT " if reverse else " signal \
  ", " coeffs ".size(" coeffs ".last_dim))"

constexpr void add_ops(TableLines& table) {
  table
      .op<lfilter>(
          "opwheel::lfilter(Tensor waveform, Tensor? a_coeffs, Tensor? b_coeffs, "
          "bool reverse=False) -> Tensor",
          {{"waveform", "lfilter(grad, a_coeffs, b_coeffs, " BACKWARDS ")"},
           {"a_coeffs", "aten.neg(" GRADIENT_BY_LAG(OUTPUT, "a_coeffs") ")"},
           {"b_coeffs", GRADIENT_BY_LAG(WIDE("waveform"), "b_coeffs")}})
      .linear_in("waveform")
      .linear_in("b_coeffs")
      .tangent("a_coeffs", "lfilter(" OUTPUT ", a_coeffs, aten.neg(a_coeffs.tangent), reverse)")
      .gives(
          "output",
          "An IIR filter along the last dimension, with no clamp. The coefficients are [order + "
          "1], or [filters, order + 1] for a waveform [..., filters, time]; none stands for [1].");
  table
      .op<lagged_products>(
          "opwheel::_lagged_products(Tensor later, Tensor earlier, SymInt lags) -> Tensor",
          {{"later", "lfilter(earlier, None, grad, False)"},
           {"earlier", "lfilter(later, None, grad, True)"}})
      .linear_in("later")
      .linear_in("earlier");
  table.op<lfilter_core_loop>(
      "opwheel::_lfilter_core_loop(Tensor input_signal_windows, Tensor a_coeff_flipped, "
      "Tensor padded_output_waveform) -> Tensor",
      {{"input_signal_windows, a_coeff_flipped, padded_output_waveform", "unsupported"}});

  table.alias("torchaudio::_lfilter(Tensor waveform, Tensor a_coeffs, Tensor b_coeffs) -> Tensor",
              "lfilter(waveform, a_coeffs, b_coeffs, False)");
  // In torchaudio 2.7 it gives nothing, and those files pass over the result.
  table.alias(
      "torchaudio::_lfilter_core_loop(Tensor input_signal_windows, Tensor a_coeff_flipped, "
      "Tensor(a!) padded_output_waveform) -> Tensor(a!)",
      "_lfilter_core_loop(input_signal_windows, a_coeff_flipped, padded_output_waveform)");
}

}  // namespace

extern constexpr OpFile lfilter_ops = op_file<add_ops>;

}  // namespace opwheel::ops
