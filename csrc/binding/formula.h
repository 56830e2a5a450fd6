// Note [Formulas]
// An op states each gradient once, as a formula, beside its schema. The pinned binding evaluates
// the formulas in C++ and the Python shim does so for the stable one, so neither knows any op.
// A formula only calls registered ops, which makes higher derivatives follow from theirs.
// An alias is a formula too: one call of an op.
//
//   src, dim, ...        the arguments
//   None, True, False, 3, -1
//   a if x else b        x is a bool, or is optional
// In a gradient:
//   result0, result1     the op's results
//   grad0, grad1         their gradients; `grad` is grad0. Where several results have one, it is
//                        None for a result that was not used, and within a list it is zeros.
//   f(a, b)              the op opwheel::f; with several results, it gives several gradients
//   aten.f(a), aten.f.Overload(a)
//   x.size(d), x.last_dim        these do not keep x alive until the backward pass
//   x.needs_grad         whether this backward pass wants the gradient of x
//   unsupported          raises an error
// In an alias:
//   new_seed             a tensor drawn from torch's generator
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "binding/schema.h"

namespace opwheel {

struct Formula {
  enum class Kind {
    None,
    Bool,
    Int,
    Slot,
    Size,
    LastDim,
    NeedsGrad,
    Choice,
    Call,
    NewSeed,
    Unsupported,
  };

  Kind kind;
  // The literal, or the slot that the kinds from Slot to Choice read. Slots count the op's
  // arguments, then its results, then their gradients.
  int64_t value = 0;
  std::vector<Formula> operands{};
  std::string_view name_space{}, name{}, overload{};  // of a Call
};

// `text` must be a literal.
Formula parse_formula(const char* text, const Schema& schema);

// Sets used[slot] for each slot whose whole value the formula needs.
void mark_used_slots(const Formula& formula, std::vector<bool>& used);

// Whether it draws a seed anywhere.
bool is_random(const Formula& formula);

}  // namespace opwheel
