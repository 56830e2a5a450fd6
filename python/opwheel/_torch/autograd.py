"""Gives the stable library its derivatives, by evaluating the op table's formulas.

csrc/binding/pinned/autograd.cpp is the twin of this for the pinned binding.

Note [One level at a time]
torch.func sends a call through the Autograd kernel once for each level of grad or jvp, the outer
ones from within the inner. But an autograd function runs with both modes off, and so would hide the
op and its forward derivative from the outer levels, whose derivatives would be 0. So the op runs
first, and the function only gives its results their history.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch.autograd import forward_ad

from .._base.op_table import Argument, Op, namespace_of
from .formulas import as_tuple, evaluate, needs_tangents, tangents_of, tensors_among, used_slots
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


class _Call(NamedTuple):
    arguments: Sequence[Any]
    results: Sequence[Any]
    inputs: _Layout
    outputs: _Layout
    has_tangents: bool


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


def register_derivatives(op: Op) -> None:
    """torch.library.register_autograd has neither forward mode nor torch.func."""
    # Here, since older torch lacks it.
    from torch._functorch.utils import enable_single_level_autograd_function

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

    def forward(ctx: Any, call: _Call, *_: Any) -> Any:
        arguments, results, ctx.inputs, ctx.outputs, has_tangents = call
        if has_tangents:
            ctx.call = call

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

    def jvp(ctx: Any, *_: Any) -> tuple[Any, ...]:
        # The results hold the context, so it must not keep them.
        call = vars(ctx).pop("call")
        with forward_ad._set_fwd_grad_enabled(True):
            return tangents_of(op, call.arguments, call.results)

    def _compiled_autograd_key(ctx: Any) -> tuple[int]:
        return (ctx._autograd_function_id,)

    # The class's name shows in grad_fn.
    steps: list[Any] = [forward, backward, jvp, _compiled_autograd_key]
    methods = {each.__name__: staticmethod(each) for each in steps}
    base = torch.autograd.function._SingleLevelFunction
    function: Any = type(name.replace("::", "_"), (base,), methods)

    def record(call: _Call) -> Any:
        if not torch._C._are_functorch_transforms_active():
            return function.apply(call, *call.inputs.flat(call.arguments))
        with enable_single_level_autograd_function():
            return function.apply(call, *call.inputs.flat(call.arguments))

    @untraced
    def kernel(*given: Any) -> Any:
        arguments = given + defaults[len(given) :]
        inputs = [arguments[i] for i in used_by if arguments[i] is not None]
        if argument_lists:
            inputs = tensors_among(inputs)
        has_tangents = needs_tangents(op, inputs)
        if not (has_tangents or (torch.is_grad_enabled() and any(x.requires_grad for x in inputs))):
            return run(arguments)
        results: Sequence[Any] = as_tuple(run(arguments))
        layouts = _Layout(argument_lists, arguments), _Layout(result_lists, results)
        results = layouts[1].nested(record(_Call(arguments, results, *layouts, has_tangents)))
        return results[0] if len(results) == 1 else tuple(results)

    # It takes the place of the library's own: Note [No gradient is dropped].
    replace_kernel(fragment(namespace_of(name)), overload, kernel, "Autograd")
