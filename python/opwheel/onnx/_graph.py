"""The graph that a translation writes to, whichever exporter runs it."""

from __future__ import annotations

import abc
import re
from collections.abc import Sequence
from typing import Any, Callable, Union

import onnx
import torch

Number = Union[bool, int, float]
Operand = Union["Value", Number]
Size = Union["Value", int]

ELEMENT_TYPES = {
    torch.float64: onnx.TensorProto.DOUBLE,
    torch.float32: onnx.TensorProto.FLOAT,
    torch.float16: onnx.TensorProto.FLOAT16,
    torch.bfloat16: onnx.TensorProto.BFLOAT16,
    torch.int64: onnx.TensorProto.INT64,
    torch.int32: onnx.TensorProto.INT32,
    torch.int16: onnx.TensorProto.INT16,
    torch.int8: onnx.TensorProto.INT8,
    torch.uint8: onnx.TensorProto.UINT8,
    torch.bool: onnx.TensorProto.BOOL,
}
DTYPES: dict[int, torch.dtype] = {number: dtype for dtype, number in ELEMENT_TYPES.items()}
_ONLY_TYPE = {("tensor(int64)",): torch.int64, ("tensor(bool)",): torch.bool}


class CannotExportError(Exception):
    """Its text lacks the op's name, which the caller adds."""


class Value:
    """A tensor of the graph. Its operators add nodes."""

    def __init__(
        self, graph: Graph, raw: Any, dtype: torch.dtype | None, rank: int | None = None
    ) -> None:
        self.graph, self.raw, self.known_dtype, self.known_rank = graph, raw, dtype, rank
        self.name = "an argument"

    @property
    def dtype(self) -> torch.dtype:
        if self.known_dtype is None:
            raise CannotExportError(f"the exporter does not know the dtype of {self.name}")
        return self.known_dtype

    @property
    def rank(self) -> int:
        if self.known_rank is None:
            raise CannotExportError(f"the exporter does not know the rank of {self.name}")
        return self.known_rank

    def with_rank(self, rank: int | None) -> Value:
        """The TorchScript exporter cannot infer it through a loop or a computed shape."""
        return Value(self.graph, self.raw, self.known_dtype, rank)

    def to(self, dtype: torch.dtype) -> Value:
        if dtype == self.known_dtype:
            return self
        cast = self.graph.op("Cast", self, to=ELEMENT_TYPES[dtype]).with_rank(self.known_rank)
        cast.name = self.name
        return cast

    def sizes(self, start: int = 0, end: int | None = None) -> Value:
        """The shape, or a slice of it, as a vector."""
        shape = self.graph.op("Shape", self)
        # Not Shape's own attributes, which the TorchScript exporter's constant folding ignores.
        if start or end is not None:
            shape = self.graph.op("Slice", shape, [start], [2**31 if end is None else end])
        return shape.with_rank(1)

    def size(self, dim: int) -> Value:
        if dim < 0 and self.known_rank is not None:
            dim += self.known_rank
        return self.graph.op("Gather", self.sizes(), dim).with_rank(0)

    def equals(self, other: Operand) -> Value:
        return self.graph.op("Equal", self, other)

    def __eq__(self, other: Operand) -> Value:  # type: ignore[override]
        return self.equals(other)

    def __ne__(self, other: Operand) -> Value:  # type: ignore[override]
        return ~self.equals(other)

    __hash__ = object.__hash__

    def __add__(self, other: Operand) -> Value:
        return self.graph.op("Add", self, other)

    def __sub__(self, other: Operand) -> Value:
        return self.graph.op("Sub", self, other)

    def __rsub__(self, other: Operand) -> Value:
        return self.graph.op("Sub", other, self)

    def __mul__(self, other: Operand) -> Value:
        return self.graph.op("Mul", self, other)

    def __truediv__(self, other: Operand) -> Value:
        """Integers round towards 0."""
        return self.graph.op("Div", self, other)

    def __rtruediv__(self, other: Operand) -> Value:
        return self.graph.op("Div", other, self)

    def __neg__(self) -> Value:
        return self.graph.op("Neg", self)

    def __lt__(self, other: Operand) -> Value:
        return self.graph.op("Less", self, other)

    def __le__(self, other: Operand) -> Value:
        return self.graph.op("LessOrEqual", self, other)

    def __gt__(self, other: Operand) -> Value:
        return self.graph.op("Greater", self, other)

    def __ge__(self, other: Operand) -> Value:
        return self.graph.op("GreaterOrEqual", self, other)

    def __and__(self, other: Value) -> Value:
        return self.graph.op("And", self, other)

    def __or__(self, other: Value) -> Value:
        return self.graph.op("Or", self, other)

    def __invert__(self) -> Value:
        return self.graph.op("Not", self)

    __radd__, __rmul__ = __add__, __mul__

    def __bool__(self) -> bool:
        raise CannotExportError(f"{self.name} has no value until the model runs")

    # What `symbolic` methods, which are written for TorchScript's values, commonly call.

    def type(self) -> Value:
        return self

    def setType(self, like: Value) -> Value:
        self.known_dtype = self.known_dtype or like.known_dtype
        return self


def schema_of(name: str, opset: int) -> Any:
    try:
        return onnx.defs.get_schema(name, opset)
    except onnx.defs.SchemaError:
        raise CannotExportError(f"opset {opset} has no operator {name}") from None


def type_variables(parameters: Sequence[Any], count: int) -> list[str]:
    """The last parameter may be variadic."""
    return [parameters[min(i, len(parameters) - 1)].type_str for i in range(count)]


def _bind_types(schema: Any, variables: list[str], inputs: Sequence[Any]) -> dict[str, Any]:
    """The dtype for each of the operator's type variables. Inputs that share one are promoted."""
    bound: dict[str, Any] = {}
    for variable, given in zip(variables, inputs):
        if isinstance(given, Value) and given.known_dtype:
            bound[variable] = torch.promote_types(bound.get(variable, given.dtype), given.dtype)
    for variable, given in zip(variables, inputs):
        if isinstance(given, float) and variable in bound and not bound[variable].is_floating_point:
            bound[variable] = torch.float32
    allowed = {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}
    for parameter in *schema.inputs, *schema.outputs:
        only = _ONLY_TYPE.get(tuple(allowed.get(parameter.type_str, [parameter.type_str])))
        if only:
            bound[parameter.type_str] = only
    return bound


def _checked_attributes(schema: Any, given: dict[str, Any]) -> dict[str, Any]:
    """Drops TorchScript's type suffixes, and makes floats of ints where floats are due."""
    attributes: dict[str, Any] = {}
    for key, value in given.items():
        if isinstance(value, Value):
            raise CannotExportError(f"the attribute {key} must be a constant, but is computed")
        name, kind = key, ""
        if (schema is None or key not in schema.attributes) and re.fullmatch(r".+_[ifst]", key):
            name, kind = key[:-2], key[-1]
        if schema is not None and name not in schema.attributes:
            raise CannotExportError(f"{schema.name} has no attribute {name} in this opset")
        is_float = kind == "f" if schema is None else "FLOAT" in schema.attributes[name].type.name
        if isinstance(value, (list, tuple)):
            attributes[name] = [float(each) if is_float else each for each in value]
        elif value is not None:
            attributes[name] = float(value) if is_float else value
    return attributes


class Graph(abc.ABC):
    """Collects ONNX nodes. `opset` is the version of the standard operators."""

    def __init__(self, opset: int) -> None:
        self.opset = opset

    @abc.abstractmethod
    def _add_node(
        self,
        domain: str,
        name: str,
        inputs: Sequence[Value | None],
        attributes: dict[str, Any],
        dtypes: Sequence[torch.dtype | None],
    ) -> list[Any]: ...

    @abc.abstractmethod
    def _declare_sizes(self, raw: Any, sizes: Sequence[int | None]) -> None: ...

    @abc.abstractmethod
    def _add_loop(
        self, inputs: Sequence[Value], body: Callable[[list[Value]], list[Value]]
    ) -> list[Value]:
        """`body` maps the inputs of the loop's subgraph to its outputs."""

    @abc.abstractmethod
    def _name_node(self, output: Value, text: str) -> None:
        """A runtime's error names the node."""

    def constant(self, data: Any, dtype: torch.dtype | None = None) -> Value:
        tensor = torch.as_tensor(data, dtype=dtype, device="cpu").detach()
        (raw,) = self._add_node("", "Constant", [], {"value": tensor}, [tensor.dtype])
        return Value(self, raw, tensor.dtype, tensor.dim())

    def op(self, name: str, /, *inputs: Any, outputs: int = 1, **attributes: Any) -> Any:
        """Add a node, and give its Value, or a tuple of them if `outputs` is above 1.

        Args:
            name: A standard operator, or "domain::Operator".
            inputs: Values, numbers, lists of numbers, tensors, or None for one that is left out.
            outputs: How many the node has.
            attributes: By their ONNX names, with or without a suffix such as `_i` or `_f`.
        """
        domain, _, name = name.removeprefix("onnx::").rpartition("::")
        schema = None if domain else schema_of(name, self.opset)
        attributes = _checked_attributes(schema, attributes)
        if schema is not None and name == "Constant" and "value" in attributes:
            return self.constant(attributes["value"])

        variables = type_variables(schema.inputs, len(inputs)) if schema else [""] * len(inputs)
        bound = _bind_types(schema, variables, inputs) if schema else {}
        values = [self._as_input(*pair) for pair in zip(inputs, map(bound.get, variables))]
        dtypes: list[torch.dtype | None] = [None] * outputs
        if schema is not None and name == "Cast":
            dtypes = [DTYPES.get(int(attributes["to"]))]
        elif schema is not None:
            dtypes = [bound.get(each) for each in type_variables(schema.outputs, outputs)]
        raws = self._add_node(domain, name, values, attributes, dtypes)
        results = tuple(Value(self, raw, dtype) for raw, dtype in zip(raws, dtypes))
        return results[0] if outputs == 1 else results

    def _typed_node(
        self,
        domain: str,
        name: str,
        inputs: Sequence[Value],
        attributes: dict[str, Any],
        types: Sequence[tuple[torch.dtype, Sequence[int | None] | None]],
    ) -> list[Value]:
        """For an operator whose outputs ONNX cannot infer. A size of None varies."""
        raws = self._add_node(domain, name, inputs, attributes, [dtype for dtype, _ in types])
        for raw, (_, sizes) in zip(raws, types):
            if sizes is not None:
                self._declare_sizes(raw, sizes)
        return [
            Value(self, raw, dtype, None if sizes is None else len(sizes))
            for raw, (dtype, sizes) in zip(raws, types)
        ]

    def _as_input(self, given: Any, dtype: torch.dtype | None) -> Value | None:
        if not isinstance(given, Value):
            return None if given is None else self.constant(given, dtype)
        return given.to(dtype) if dtype and given.known_dtype else given

    def loop(
        self,
        trips: Value,
        carried: Sequence[Value],
        body: Callable[..., Sequence[Value]],
        go_on: Callable[..., Value] | None = None,
    ) -> list[Value]:
        """Run `body(trip, *carried)` up to `trips` times, while `go_on(*carried)` holds.

        `body` gives the next carried values, and after them any that are to be stacked.
        """

        def condition(values: Sequence[Value]) -> Value:
            return go_on(*values[: len(carried)]) if go_on else self.constant(True)

        def subgraph(inputs: list[Value]) -> list[Value]:
            results = body(inputs[0], *inputs[2:])
            return [self.op("Identity", each) for each in (condition(results), *results)]

        return self._add_loop([trips, condition(carried), *carried], subgraph)
