// Runs an upstream name. python/opwheel/_aliases.py is the twin of this for the stable binding.
#include "binding/binding.h"
#include "ops/checks.h"
#include "ops/table.h"

namespace opwheel::ops {
namespace {

Value evaluate(const Formula& formula, const Values& arguments) {
  switch (formula.kind) {
    case Formula::Kind::None: return {};
    case Formula::Kind::Bool: return formula.value != 0;
    case Formula::Kind::Int: return formula.value;
    case Formula::Kind::Slot: return arguments[formula.value];
    case Formula::Kind::NewSeed: return binding::new_seed();
    case Formula::Kind::Choice:
      return evaluate(formula.operands[std::get<bool>(arguments[formula.value]) ? 0 : 1],
                      arguments);
    default: fail("an alias holds a formula that only gradients may use");
  }
}

void check_can_receive(const Tensor& out, const Tensor& result) {
  check_same_device("out", out, "the result", result);
  check_dtype("out", out, result.dtype());
  check_shape("out", out, result.shape());
}

void check_writable(const Tensor& out) {
  check_usable("out", out);
  const Shape shape = out.shape(), strides = out.strides();
  for (size_t d = 0; d < shape.size() && out.numel() > 0; ++d) {
    if (shape[d] > 1 && strides[d] == 0) {
      fail("out is expanded (its strides are ", strides, "), so it cannot be written to");
    }
    // None can overlap if each stride steps past all that the smaller ones reach.
    int64_t reach = 0;
    for (size_t other = 0; other < shape.size(); ++other) {
      if (other != d && strides[other] <= strides[d]) reach += (shape[other] - 1) * strides[other];
    }
    if (shape[d] > 1 && reach >= strides[d]) {
      fail("out has the stride ", strides[d], " along dimension ", d,
           ", so its elements may overlap");
    }
  }
}

}  // namespace

Values run_alias(const Alias& alias, Values& arguments) {
  const Tensor* out = alias.out < 0 ? nullptr : std::get_if<Tensor>(&arguments[alias.out]);
  if (out) naming_errors(alias.op->schema.name, [&] { check_writable(*out); });
  Values forwarded;
  forwarded.reserve(alias.arguments.size());
  for (const Formula& formula : alias.arguments) {
    // The op may save `out` for its gradient, and it is about to be overwritten.
    const bool is_out = out && formula.kind == Formula::Kind::Slot && formula.value == alias.out;
    forwarded.push_back(is_out ? binding::copy_if_recording(*out) : evaluate(formula, arguments));
  }
  Values results = binding::call(*alias.op, forwarded);
  if (!out) return results;

  const Tensor& result = std::get<Tensor>(results[0]);
  naming_errors(alias.op->schema.name, [&] { check_can_receive(*out, result); });
  out->copy_from(result);
  results[0] = *out;
  return results;
}

}  // namespace opwheel::ops
