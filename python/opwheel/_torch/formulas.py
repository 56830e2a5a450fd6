"""Evaluates the op table's formulas. See Note [Formulas] in csrc/binding/formula.h."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._base.op_table import Formula
from .seed import new_seed
from .table import find_op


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
        return evaluate(operands[0 if holds else 1], op_name, slots, needed)
    arguments = [evaluate(operand, op_name, slots, needed) for operand in operands]
    if kind == "call":
        op = find_op(f"{formula['namespace']}::{formula['name']}")
        return getattr(op, formula["overload"] or "default")(*arguments)
    if kind in ("size", "last_dim"):
        shape = getattr(slots[value], "shape", slots[value])
        return shape[arguments[0]] if kind == "size" else len(shape) - 1
    if kind == "needs_grad":
        return needed[value]
    if kind == "new_seed":
        return new_seed()
    if kind == "unsupported":
        raise RuntimeError(f"{op_name}: a derivative of this order is not supported")
    return {"none": None, "bool": bool(value), "int": value}[kind]
