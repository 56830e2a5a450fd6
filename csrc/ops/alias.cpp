// Runs an upstream name. python/opwheel/_torch/aliases.py is the twin of this for the stable
// binding.
#include "binding/binding.h"
#include "binding/text.h"
#include "ops/out.h"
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
    case Formula::Kind::Choice: {
      const Value& condition = arguments[formula.value];
      const bool* flag = std::get_if<bool>(&condition);
      const bool holds = flag ? *flag : !std::holds_alternative<std::monostate>(condition);
      return evaluate(formula.operands[holds ? 0 : 1], arguments);
    }
    default: fail("an alias holds a formula that only gradients may use");
  }
}

}  // namespace

Values run_alias(const Alias& alias, Values& arguments) {
  const Tensor* out = alias.out < 0 ? nullptr : std::get_if<Tensor>(&arguments[alias.out]);
  if (out) naming_errors(alias.op->schema.name, [&] { check_writable(*out); });
  Values forwarded;
  forwarded.reserve(alias.arguments.size());
  for (const Formula& formula : alias.arguments) {
    // A formula has no literal for a float, so a whole number stands for one.
    const bool is_float = alias.op->schema.arguments[forwarded.size()].type == Type::Float;
    forwarded.push_back(is_float && formula.kind == Formula::Kind::Int
                            ? Value(static_cast<double>(formula.value))
                            : evaluate(formula, arguments));
  }
  if (out && try_to_update(*alias.op, forwarded, *out)) return {*out};
  for (size_t i = 0; out && i < forwarded.size(); ++i) {
    // The op may save `out` for its gradient, and it is about to be overwritten.
    const Formula& formula = alias.arguments[i];
    if (formula.kind == Formula::Kind::Slot && formula.value == alias.out) {
      forwarded[i] = binding::copy_if_recording(*out);
    }
  }
  Values results = binding::call(*alias.op, forwarded);
  if (alias.result >= 0) return {results[alias.result]};
  for (size_t i = 0; i < alias.receivers.size(); ++i) {
    const Tensor& receiver = std::get<Tensor>(arguments[alias.receivers[i]]);
    receiver.copy_from(std::get<Tensor>(results[i]));
    results[i] = receiver;
  }
  if (!out) return results;

  const Tensor& result = std::get<Tensor>(results[0]);
  naming_errors(alias.op->schema.name, [&] { check_can_receive(*out, result); });
  store(result, *out);
  results[0] = *out;
  return results;
}

}  // namespace opwheel::ops
