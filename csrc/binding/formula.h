// Note [Formulas]
// An op states each gradient, and its forward derivative, once: as formulas beside its schema. The
// pinned binding evaluates them in C++ and the Python shim does so for the stable one, so neither
// knows any op. A formula only calls registered ops, which makes higher derivatives and vmap follow
// from theirs. An alias is a formula too: one call of an op.
//
//   src, dim, ...        the arguments
//   None, True, False, 3, -1
//   a if x else b        x is a bool, or is optional
//   f(a, b)[1]           one result of the op opwheel::f
// In a derivative:
//   a if x == 'w' else b         x is a string
//   result0, result1     the op's results
//   f(a, b)              the op opwheel::f; with several results, it gives several derivatives
//   aten.f(a), aten.f.Overload(a)
//   python.f(a)          one of python/opwheel/_torch/composites, which other hosts lack
//   x.size(d), x.last_dim        these do not keep x alive until the backward pass
// In a gradient:
//   grad0, grad1         the results' gradients; `grad` is grad0. Where several results have one,
//                        it is None for a result that was not used, and within a list it is zeros.
//   x.needs_grad         whether this backward pass wants the gradient of x
//   unsupported          raises an error
// In a forward derivative, which may leave out the integer results at either end:
//   x.tangent            None if x is, and zeros if x has none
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
    Item,
    NewSeed,
    Unsupported,
  };

  Kind kind;
  // The literal, the place of an Item, or the slot that the kinds from Slot to Choice read. Slots
  // count the op's arguments, then its results, then either their gradients or the arguments'
  // tangents.
  int64_t value = 0;
  std::vector<Formula> operands{};
  // Of a Call. A Choice by a string has the word that it compares with for a name.
  std::string_view name_space{}, name{}, overload{};
};

constexpr std::string_view kCompositeNamespace = "opwheel_python";

// `text` must be a literal.
Formula parse_formula(const char* text, const Schema& schema);

// The op itself, with the tangents of some arguments in their places.
Formula call_on_tangents(const Schema& schema, const std::vector<int>& arguments);

// Sets used[slot] for each slot whose whole value the formula needs.
void mark_used_slots(const Formula& formula, std::vector<bool>& used);

// Whether it draws a seed anywhere.
bool is_random(const Formula& formula);

}  // namespace opwheel
