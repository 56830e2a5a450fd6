"""Gives the stable library its gradients, by evaluating the op table's formulas.

csrc/binding/pinned/autograd.cpp is the twin of this for the pinned binding.
"""

from __future__ import annotations

from typing import Any

import torch
from torch.autograd import forward_ad

from ._formulas import as_tuple, evaluate, used_slots
from ._table import Op, defaults_of, find_op, fragment, namespace_of, replace_kernel
from ._untraced import untraced


def register_gradients(op: Op) -> None:
    """torch.library.register_autograd would do, but that it drops forward-mode tangents."""
    name, overload = op["name"], find_op(op["name"]).default
    used_by = {
        argument: used_slots(gradient["formula"])
        for gradient in op["gradients"]
        for argument in gradient["arguments"]
    }
    defaults = defaults_of(overload)

    def run(arguments: tuple[Any, ...]) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return overload(*arguments)

    def forward(ctx: Any, *arguments: Any) -> Any:
        results = run(arguments)
        slots = [*arguments, *as_tuple(results)]
        tensors = {i for i, slot in enumerate(slots) if isinstance(slot, torch.Tensor)}
        used = {slot for i in used_by if ctx.needs_input_grad[i] for slot in used_by[i]}
        ctx.saved_slots = sorted(tensors & used)
        ctx.save_for_backward(*[slots[i] for i in ctx.saved_slots])
        ctx.slots = [slot.shape if i in tensors else slot for i, slot in enumerate(slots)]
        ctx.set_materialize_grads(False)
        return results

    @untraced
    def backward(ctx: Any, *grads: torch.Tensor | None) -> tuple[Any, ...]:
        grad = next((each for each in grads if each is not None), None)
        # A sparse embedding of the result gives a sparse gradient.
        if grad is not None and grad.layout != torch.strided:
            grad = grad.to_dense()
        slots, needed = [*ctx.slots, grad], ctx.needs_input_grad
        for i, tensor in zip(ctx.saved_slots, ctx.saved_tensors):
            slots[i] = tensor
        found: dict[int, Any] = {}
        for gradient in op["gradients"]:
            if grad is not None and any(needed[i] for i in gradient["arguments"]):
                value = evaluate(gradient["formula"], name, slots, needed)
                found.update(zip(gradient["arguments"], as_tuple(value)))
        return tuple(found.get(i) if wanted else None for i, wanted in enumerate(needed))

    # The class's name shows in grad_fn.
    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    function: Any = type(name.replace("::", "_"), (torch.autograd.Function,), methods)

    @untraced
    def kernel(*given: Any) -> Any:
        arguments = given + defaults[len(given) :]
        inputs = [arguments[i] for i in used_by if arguments[i] is not None]
        if any(forward_ad.unpack_dual(tensor).tangent is not None for tensor in inputs):
            raise RuntimeError(f"{name}: forward-mode differentiation is not supported")
        if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in inputs):
            return function.apply(*arguments)
        return run(arguments)

    # It takes the place of the library's own: Note [No gradient is dropped].
    replace_kernel(fragment(namespace_of(name)), overload, kernel, "Autograd")
