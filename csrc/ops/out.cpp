#include "ops/out.h"

#include <algorithm>

#include "binding/binding.h"
#include "ops/groups.h"
#include "ops/reduction.h"
#include "ops/table.h"
#include "ops/table_lines.h"

namespace opwheel::ops {
namespace {

// A min or max is not here, since its positions are as large as `out` in any case.
struct Accumulation {
  std::string_view op;
  Reduce reduce;
  bool is_coo, overwrites = false;
};
constexpr Accumulation kAccumulations[] = {
    {"opwheel::scatter_sum", Reduce::Sum, false},
    {"opwheel::scatter_mean", Reduce::FloorMean, false},
    {"opwheel::scatter_mul", Reduce::Product, false},
    {"opwheel::segment_sum_coo", Reduce::Sum, true},
    {"opwheel::segment_mean_coo", Reduce::Mean, true},
    {"opwheel::_segment_mean_coo", Reduce::Mean, true, true},
};

// Below this ratio, a copy of `out` costs less than finding what changes.
constexpr int64_t kOutPerSrc = 8, kSmallestOut = 4096;

// A compiler's tensors have no memory. What it records may be run with gradients, and on an `out`
// of other strides.
bool is_compiled(const Tensor& out) try {
  check_readable("out", out);
  return false;
} catch (const std::exception&) {
  return true;
}

// A recorded model runs no Python, so its checks of `out` are an op. That gives the values which go
// to `out`, since an op whose result nobody uses would be dropped.
Tensor checked_for_out(const Tensor& src, const Tensor& out) {
  check_numbers("src", src);
  check_writable(out);
  check_can_receive(out, src);
  return dense_copy(src, src.dtype());
}

}  // namespace

void check_can_receive(const Tensor& out, const Tensor& result) {
  check_same_device("out", out, "the result", result);
  check_dtype("out", out, result.dtype());
  check_shape("out", out, result.shape());
}

void check_writable(const Tensor& out, std::string_view name) {
  check_usable(name, out);
  const Shape shape = out.shape(), strides = out.strides();
  for (size_t d = 0; d < shape.size() && out.numel() > 0; ++d) {
    if (shape[d] > 1 && strides[d] == 0) {
      fail(name, " is expanded (its strides are ", strides, "), so it cannot be written to");
    }
    // None can overlap if each stride steps past all that the smaller ones reach.
    int64_t reach = 0;
    for (size_t other = 0; other < shape.size(); ++other) {
      if (other != d && strides[other] <= strides[d]) reach += (shape[other] - 1) * strides[other];
    }
    if (shape[d] > 1 && reach >= strides[d]) {
      fail(name, " has the stride ", strides[d], " along dimension ", d,
           ", so its elements may overlap");
    }
  }
}

void store(const Tensor& result, const Tensor& out) {
  if (!is_compiled(out)) return out.copy_from(result);
  Values own{result, out};
  out.copy_from(
      std::get<Tensor>(binding::call(table().op_named("opwheel::_checked_for_out"), own)[0]));
}

bool try_to_update(const Operator& op, const Values& arguments, const Tensor& out) {
  const auto* const kind =
      std::find_if(std::begin(kAccumulations), std::end(kAccumulations),
                   [&](const Accumulation& each) { return each.op == op.schema.name; });
  if (kind == std::end(kAccumulations)) return false;
  const Tensor &src = std::get<Tensor>(arguments[0]), &index = std::get<Tensor>(arguments[1]);
  int64_t dim = 0;
  Values found;
  try {
    if (out.numel() < kSmallestOut || out.numel() / kOutPerSrc < src.numel()) return false;
    if (binding::wants_gradient(src) || binding::wants_gradient(out)) return false;
    if (is_compiled(out)) return false;
    dim = kind->is_coo ? last_dim_of("index", index, src) : std::get<int64_t>(arguments[2]);
    const auto reduce = static_cast<int64_t>(kind->reduce);
    Values own{src, index, dim, out, reduce, kind->is_coo, kind->overwrites};
    found = binding::call(table().op_named("opwheel::_updates"), own);
  } catch (const std::exception&) {
    return false;
  }
  out.scatter_from(dim, std::get<Tensor>(found[1]), std::get<Tensor>(found[0]));
  return true;
}

namespace {

constexpr void add_ops(TableLines& table) {
  table
      .op<checked_for_out>("opwheel::_checked_for_out(Tensor src, Tensor out) -> Tensor",
                           {{"src", "grad"}, {"out", "None"}})
      .tangent("src", "aten.clone(src.tangent)");
}

}  // namespace

extern constexpr OpFile out_ops = op_file<add_ops>;

}  // namespace opwheel::ops
