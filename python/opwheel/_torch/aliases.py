"""The upstream names: which to define, and their Python form for the stable library."""

from __future__ import annotations

import os
from typing import Any

import torch

from .._base.errors import OpwheelError
from .._base.op_table import CLASS_NAMESPACE, Alias, namespace_of
from .formulas import as_tuple, evaluate
from .out import accumulates, check_writable, store, try_to_update
from .table import compose, defaults_of, find_op, find_overload, fragment
from .untraced import untraced


def requested_namespaces(aliases: list[Alias]) -> list[str]:
    known = sorted({CLASS_NAMESPACE, *(namespace_of(alias["name"]) for alias in aliases)})
    names = (os.environ.get("OPWHEEL_ALIASES") or "all").replace(",", " ").split()
    for name in names:
        if name not in ["all", "none", *known]:
            raise OpwheelError(
                f"OPWHEEL_ALIASES names {name!r}, but the choices are all, none, {', '.join(known)}"
            )
    return [namespace for namespace in known if namespace in names or "all" in names]


def package_of(namespace: str) -> str:
    return "pyg_lib" if namespace == "pyg" else namespace


def define_in_python(alias: Alias) -> None:
    """The twin of run_alias in csrc/ops/alias.cpp.

    The stable library's own aliases bypass the dispatcher, and with it gradients and symbolic
    sizes.
    """
    op, op_name = find_op(alias["op"]).default, alias["op"].partition("::")[2]
    namespace, _, schema = alias["schema"].partition("::")
    library = fragment(namespace)
    library.define(schema, "CONSERVATIVE" if alias["is_random"] else "")
    defaults = defaults_of(find_overload(alias["name"]))
    # The positions of a min or max are as large as `out` in any case.
    may_update = accumulates(op_name) and len(op._schema.returns) == 1

    @untraced
    def kernel(*given: Any) -> Any:
        slots = given + defaults[len(given) :]
        out = slots[alias["out"]] if alias["out"] >= 0 else None
        forwarded = [evaluate(formula, alias["name"], slots) for formula in alias["forwarded"]]
        if alias["result"] >= 0:
            return op(*forwarded)[alias["result"]]
        if alias["receivers"]:
            pairs = zip(alias["receivers"], as_tuple(op(*forwarded)))
            written = tuple(slots[position].copy_(result) for position, result in pairs)
            return written if len(written) > 1 else written[0]
        if out is None:
            return op(*forwarded)
        check_writable(op_name, out)
        if may_update and try_to_update(op_name, forwarded[0], forwarded[1], forwarded[2], out):
            return out
        # The op may save `out` for its gradient, and it is about to be overwritten.
        if torch.is_grad_enabled():
            forwarded = [out.clone() if each is out else each for each in forwarded]
        results = op(*forwarded)
        if isinstance(results, tuple):
            return (store(op_name, results[0], out), *results[1:])
        return store(op_name, results, out)

    compose(library, schema.partition("(")[0], kernel)
