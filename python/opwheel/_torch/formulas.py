"""Evaluates formulas, and with them forward derivatives.

csrc/binding/pinned/formulas.cpp is the twin of this. See Note [Formulas] in csrc/binding/formula.h.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from .._base.op_table import Formula, Op
from .compiling import is_in_torch_func
from .seed import new_seed
from .table import find_op

_has_seen_forward_mode = False


def as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


def used_slots(formula: Formula) -> set[int]:
    """The slots whose whole value it needs."""
    own = {formula["value"]} if formula["kind"] == "slot" else set()
    return own.union(*map(used_slots, formula["operands"]))


def evaluate(
    formula: Formula, op_name: str, slots: Sequence[Any], needed: Sequence[bool] = ()
) -> Any:
    """In `slots`, a tensor that was not saved stands as its shape."""
    kind, value, operands = formula["kind"], formula["value"], formula["operands"]
    if kind == "slot":
        return slots[value]
    if kind == "choice":
        holds = slots[value] is not None and slots[value] is not False
        if formula["name"]:
            holds = slots[value] == formula["name"]
        return evaluate(operands[0 if holds else 1], op_name, slots, needed)
    arguments = [evaluate(operand, op_name, slots, needed) for operand in operands]
    if kind == "call":
        op = find_op(f"{formula['namespace']}::{formula['name']}")
        return getattr(op, formula["overload"] or "default")(*arguments)
    if kind == "item":
        return arguments[0][value]
    if kind in ("size", "last_dim"):
        shape = getattr(slots[value], "shape", slots[value])
        return shape[arguments[0]] if kind == "size" else len(shape) - 1
    if kind == "needs_grad":
        return needed[value]
    if kind == "new_seed":
        return new_seed()
    if kind == "unsupported":
        raise RuntimeError(
            f"{op_name}: a derivative of this order is not supported (as by a second backward "
            "pass, or by torch.func's grad, vjp or jacrev of a gradient)"
        )
    return {"none": None, "bool": bool(value), "int": value}[kind]


def _unpacked(tensor: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | None]:
    """torch has only the level 0. torch.func nests by wrapping tensors."""
    if tensor.layout != torch.strided or tensor.is_inference():
        return tensor, None
    return torch._unpack_dual(tensor, 0)


def needs_tangents(op: Op, inputs: Sequence[torch.Tensor]) -> bool:
    """Raises if the op can do nothing with them, since its derivative would silently be 0."""
    # A compiled graph enters forward mode without telling Python, which its tracing did before.
    global _has_seen_forward_mode
    if forward_ad._current_level >= 0:
        _has_seen_forward_mode = True
    elif not (_has_seen_forward_mode or is_in_torch_func()):
        return False
    found = any(_unpacked(tensor)[1] is not None for tensor in inputs)
    if found and not op["tangents"]:
        raise RuntimeError(
            f"{op['name']}: forward-mode differentiation is not supported (as by forward_ad, or "
            "by torch.func's jvp, jacfwd or hessian)"
        )
    return found


def _is_inexact(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def _as_tangent_of(result: torch.Tensor, total: torch.Tensor | None) -> torch.Tensor | None:
    if not _is_inexact(result):
        return None
    return torch.zeros_like(result) if total is None else total.to(result.dtype)


def tensors_among(values: Sequence[Any]) -> list[torch.Tensor]:
    """Those of a list stand in its place."""
    return [x for each in values for x in (each if isinstance(each, list) else [each])]


def _map(function: Callable[[torch.Tensor], Any], value: Any) -> Any:
    return list(map(function, value)) if isinstance(value, list) else function(value)


def _primal(tensor: torch.Tensor) -> torch.Tensor:
    primal, tangent = _unpacked(tensor)
    return tensor if tangent is None else primal


def _tangent_or_zeros(tensor: torch.Tensor) -> torch.Tensor:
    tangent = _unpacked(tensor)[1]
    return torch.zeros_like(tensor) if tangent is None else tangent.to(tensor.dtype)


def tangents_of(op: Op, arguments: Sequence[Any], results: Sequence[Any]) -> tuple[Any, ...]:
    """One for each tensor among the results, and None for one of integers."""
    duals = {
        i
        for each in op["gradients"]
        for i in each["arguments"]
        if arguments[i] is not None
        and any(_unpacked(x)[1] is not None for x in tensors_among([arguments[i]]))
    }
    terms = [term for term in op["tangents"] if duals.intersection(term["arguments"])]
    read = {i for term in terms for i in term["arguments"] if arguments[i] is not None}
    primals = [_map(_primal, x) if i in duals else x for i, x in enumerate(arguments)]
    tangents = [_map(_tangent_or_zeros, x) if i in read else None for i, x in enumerate(arguments)]

    tensors = tensors_among(results)
    sums: list[Any] = [None] * len(tensors)
    for term in terms:
        value = evaluate(term["formula"], op["name"], [*primals, *results, *tangents])
        parts, first = tensors_among(as_tuple(value)), 0
        while first + len(parts) < len(tensors) and not _is_inexact(tensors[first]):
            first += 1
        for i, part in enumerate(parts, first):
            sums[i] = part if sums[i] is None else sums[i] + part
    return tuple(map(_as_tangent_of, tensors, sums))
