"""Gives the stable library its gradients, by evaluating the op table's formulas.

csrc/binding/pinned/autograd.cpp is the twin of this for the pinned binding.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import Any

import torch
from torch.autograd import forward_ad

from .._base.op_table import Argument, Op, namespace_of
from .formulas import as_tuple, evaluate, used_slots
from .table import defaults_of, find_op, fragment, replace_kernel
from .untraced import untraced


class _Layout:
    """An autograd function sees no tensor inside a list, so each stands in a place of its own."""

    def __init__(self, lists: Sequence[int], values: Sequence[Any]) -> None:
        self.count = len(values)
        self.lengths = {i: len(values[i]) for i in lists if values[i] is not None}

    def flat(self, values: Sequence[Any]) -> Sequence[Any]:
        if not self.lengths:
            return values
        items: list[Any] = []
        for i, value in enumerate(values):
            items += (value or [None] * self.lengths[i]) if i in self.lengths else [value]
        return items

    def nested(self, items: Sequence[Any]) -> Sequence[Any]:
        if not self.lengths:
            return items
        rest = iter(items)
        return [
            list(islice(rest, self.lengths[i])) if i in self.lengths else next(rest)
            for i in range(self.count)
        ]


def _lists_among(declared: list[Argument]) -> list[int]:
    return [i for i, each in enumerate(declared) if each["type"] == "Tensor[]"]


def _arrived(grad: Any, outlines: Any) -> Any:
    """None for a result that was not used. Within a list, zeros."""
    if not isinstance(grad, list):
        # A sparse embedding of the result gives a sparse gradient.
        return grad if grad is None or grad.layout == torch.strided else grad.to_dense()
    if all(each is None for each in grad):
        return None
    return [
        torch.zeros(shape, dtype=dtype, device=device) if each is None else _arrived(each, None)
        for each, (shape, dtype, device) in zip(grad, outlines)
    ]


def register_gradients(op: Op) -> None:
    """torch.library.register_autograd would do, but that it drops forward-mode tangents."""
    name, overload = op["name"], find_op(op["name"]).default
    used_by = {
        argument: used_slots(gradient["formula"])
        for gradient in op["gradients"]
        for argument in gradient["arguments"]
    }
    defaults = defaults_of(overload)
    argument_lists, result_lists = _lists_among(op["arguments"]), _lists_among(op["results"])
    slot_lists = [*argument_lists, *(len(defaults) + i for i in result_lists)]

    def run(arguments: Sequence[Any]) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return overload(*arguments)

    def needed_of(ctx: Any) -> list[bool]:
        flags = ctx.inputs.nested(ctx.needs_input_grad[1:])
        return [any(flag) if isinstance(flag, list) else flag for flag in flags]

    def forward(ctx: Any, layouts: list[_Layout], *inputs: Any) -> Any:
        ctx.inputs = layouts[0]
        arguments = ctx.inputs.nested(inputs)
        results = as_tuple(run(arguments))
        # For the caller, who gets the results flat.
        layouts.append(_Layout(result_lists, results))
        ctx.outputs = layouts[1]

        slots, needed = [*arguments, *results], needed_of(ctx)
        tensors = {i for i, slot in enumerate(slots) if isinstance(slot, torch.Tensor)}
        lists = {i for i in slot_lists if slots[i] is not None}
        used = {slot for i in used_by if needed[i] for slot in used_by[i]}
        ctx.saved_slots = sorted((tensors | lists) & used)
        saved = [slots[i] for i in ctx.saved_slots]
        ctx.saved = _Layout([at for at, i in enumerate(ctx.saved_slots) if i in lists], saved)
        ctx.save_for_backward(*ctx.saved.flat(saved))
        ctx.slots = [slot.shape if i in tensors else slot for i, slot in enumerate(slots)]
        for i in lists:
            ctx.slots[i] = [(each.shape, each.dtype, each.device) for each in slots[i]]
        ctx.set_materialize_grads(False)
        return tuple(ctx.outputs.flat(results))

    @untraced
    def backward(ctx: Any, *given: torch.Tensor | None) -> tuple[Any, ...]:
        grads = list(map(_arrived, ctx.outputs.nested(given), ctx.slots[len(defaults) :]))
        for result in op["without_derivative"]:
            if grads[result] is not None:
                raise RuntimeError(f"{name}: result {result} has no derivative")
        slots, needed = [*ctx.slots, *grads], needed_of(ctx)
        for i, value in zip(ctx.saved_slots, ctx.saved.nested(ctx.saved_tensors)):
            slots[i] = value
        found: dict[int, Any] = {}
        for gradient in op["gradients"] if any(each is not None for each in grads) else ():
            if any(needed[i] for i in gradient["arguments"]):
                value = evaluate(gradient["formula"], name, slots, needed)
                found.update(zip(gradient["arguments"], as_tuple(value)))
        flat = ctx.inputs.flat([found.get(i) for i in range(len(needed))])
        return None, *(x if wanted else None for x, wanted in zip(flat, ctx.needs_input_grad[1:]))

    # The class's name shows in grad_fn.
    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    function: Any = type(name.replace("::", "_"), (torch.autograd.Function,), methods)

    @untraced
    def kernel(*given: Any) -> Any:
        arguments = given + defaults[len(given) :]
        inputs = [arguments[i] for i in used_by if arguments[i] is not None]
        if argument_lists:
            inputs = [x for each in inputs for x in (each if isinstance(each, list) else [each])]
        if any(forward_ad.unpack_dual(tensor).tangent is not None for tensor in inputs):
            raise RuntimeError(f"{name}: forward-mode differentiation is not supported")
        if not (torch.is_grad_enabled() and any(tensor.requires_grad for tensor in inputs)):
            return run(arguments)
        layouts = [_Layout(argument_lists, arguments)]
        outputs = function.apply(layouts, *layouts[0].flat(arguments))
        results = layouts[1].nested(outputs)
        return results[0] if len(results) == 1 else tuple(results)

    # It takes the place of the library's own: Note [No gradient is dropped].
    replace_kernel(fragment(namespace_of(name)), overload, kernel, "Autograd")
