"""Which translation each op has, and how one is called."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Callable, TypeVar

import torch

from .._base.errors import OpwheelError
from .._base.op_table import Alias, Op, takes_tensors
from .._torch.formulas import evaluate
from .._torch.loader import load_ops
from .._torch.table import defaults_of, find_op, in_order
from ._graph import CannotExportError, Graph, Value
from ._lowerings import LOWERINGS, LOWEST_OPSET
from ._lowerings.faults import checked
from ._native import DENSE_PRODUCTS, native_node, new_seed

Translation = Callable[..., Any]
T = TypeVar("T", bound=Translation)

USER_OPS: dict[str, Translation] = {}
USER_FUNCTIONS: dict[type, Translation] = {}


class Form:
    """That of the export under way."""

    is_native = False


class ExportError(OpwheelError):
    """An op cannot be exported, or the export does not compute what the model does."""


def name_of(op: Any) -> str | None:
    """None if it is not from torch.ops."""
    if isinstance(op, torch._ops.OpOverload):
        return op._schema.name
    return op._qualified_op_name if isinstance(op, torch._ops.OpOverloadPacket) else None


def register(target: Any) -> Callable[[T], T]:
    """A decorator that gives an op or an autograd Function its form in ONNX, for both exporters.

    The decorated function gets a Graph and the arguments of `target`, with a Value in place of
    each tensor. It returns a Value for each result. A later registration replaces an earlier one.

    Args:
        target: "namespace::op", what torch.ops has under that name, or a subclass of
            torch.autograd.Function.
    """
    table: dict[Any, Translation] = USER_OPS
    if isinstance(target, type) and issubclass(target, torch.autograd.Function):
        table = USER_FUNCTIONS
    elif name := name_of(getattr(target, "_opoverload", target)):  # torch.library.custom_op's
        target = name
    elif not isinstance(target, str) or not all(target.partition("::")):
        raise TypeError(
            "opwheel.onnx.register: target must be 'namespace::op', an op of torch.ops or a "
            f"subclass of torch.autograd.Function, but is {target!r}"
        )

    def add(translation: T) -> T:
        table[target] = translation
        return translation

    return add


@functools.cache
def aliases() -> dict[str, Alias]:
    return {alias["name"]: alias for alias in load_ops().table["aliases"]}


@functools.cache
def our_ops() -> dict[str, Op]:
    return {op["name"]: op for op in load_ops().table["ops"]}


def op_names() -> list[str]:
    upstream = [name.partition(".")[0] for name in aliases()]
    return list(dict.fromkeys([*our_ops(), *upstream, *USER_OPS]))


def cannot_export(name: str, reason: object) -> ExportError:
    return ExportError(f"Cannot export {name} to ONNX: {reason}")


@contextmanager
def naming(name: str) -> Iterator[None]:
    try:
        yield
    except CannotExportError as error:
        raise cannot_export(name, error) from None


def as_results(returned: Any) -> list[Value]:
    results = list(returned) if isinstance(returned, (list, tuple)) else [returned]
    if not results or not all(isinstance(each, Value) for each in results):
        raise CannotExportError(f"its translation must return Values, but gave {returned!r}")
    return results


def one_or_tuple(results: Sequence[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


def _ours_for(name: str) -> str:
    return aliases()[name]["op"] if name in aliases() else name


def _is_registered(name: str) -> bool:
    return name in USER_OPS or _ours_for(name) in USER_OPS


def _has_node(name: str) -> bool:
    ours = our_ops().get(_ours_for(name))
    return bool(ours and takes_tensors(ours) and ours["name"] not in DENSE_PRODUCTS)


def becomes_node(name: str) -> bool:
    """Of our own domain."""
    return Form.is_native and _has_node(name) and not _is_registered(name)


def check_has_translation(name: str) -> None:
    if not (_is_registered(name) or becomes_node(name) or _ours_for(name) in LOWERINGS):
        native = ", and native=True writes it as a node of our own" * _has_node(name)
        raise CannotExportError(
            f"it has no form in standard operators. opwheel.onnx.register can give it one{native}"
        )


def check_user_op(schema: Any) -> None:
    if schema.is_mutable:
        raise CannotExportError("it writes to an argument")
    if not all(isinstance(each.type, torch.TensorType) for each in schema.returns):
        raise CannotExportError(f"each result must be one tensor, but it is {schema}")


def _translate(name: str, graph: Graph, arguments: Sequence[Any], opset: int) -> list[Any]:
    check_has_translation(name)
    if name in USER_OPS:
        return as_results(USER_OPS[name](graph, *arguments))
    alias = aliases().get(name)
    if alias:
        # An installed upstream package may be older, and lack the last arguments.
        arguments = in_order(torch._C.parse_schema(alias["schema"]), arguments, {})
        forwarded = [_forwarded(graph, each, name, arguments) for each in alias["forwarded"]]
        forwarded += defaults_of(find_op(alias["op"]).default)[len(forwarded) :]
        results = _translate(alias["op"], graph, forwarded, opset)
        return [results[alias["result"]]] if alias["result"] >= 0 else results
    if opset < LOWEST_OPSET:
        raise CannotExportError(f"opset_version must be {LOWEST_OPSET} or higher, but is {opset}")
    if becomes_node(name):
        return native_node(graph, our_ops()[name], arguments)
    results = LOWERINGS[name](graph, *checked(find_op(name).default._schema, arguments))
    return [results] if our_ops()[name]["results"][0]["type"] == "Tensor[]" else as_results(results)


def _forwarded(graph: Graph, formula: Any, name: str, arguments: Sequence[Any]) -> Any:
    """An upstream name's argument for our op. A lowering asks of a seed only if there is one."""
    if formula["kind"] == "choice":
        flag = arguments[formula["value"]]
        if isinstance(flag, Value):
            raise CannotExportError(f"{flag.name} must be a constant, but the model computes it")
        return _forwarded(graph, formula["operands"][0 if flag else 1], name, arguments)
    if formula["kind"] == "new_seed":
        return new_seed(graph) if becomes_node(name) else True
    return evaluate(formula, name, arguments)


def translate(
    schema: Any, graph: Graph, arguments: Sequence[Any], opset: int | None = None
) -> list[Any]:
    """Gives for each result a Value, a list of them, or None.

    `opset` is the file's, where the exporter will convert the graph to it.
    """
    for declared, argument in zip(schema.arguments, arguments):
        if isinstance(argument, Value):
            argument.name = declared.name
    overload = f"{schema.name}.{schema.overload_name}"
    name = overload if overload in aliases() else schema.name
    results = _translate(name, graph, arguments, opset or graph.opset)
    if len(results) != len(schema.returns):
        raise CannotExportError(
            f"it has {len(schema.returns)} results, but its translation gave {len(results)}"
        )
    return results
