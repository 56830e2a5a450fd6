"""Attempts at `propagate` and `edge_updater`, with no tensor of edges by features."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from operator import attrgetter
from types import FunctionType
from typing import Any

import torch
from torch import Tensor
from torch.nn.modules import module as all_modules

from ..tensors import FLOATS, is_plain
from . import releases
from .attention import gatv2_weights, transformer_messages
from .graphs import Graph, graph_of
from .messages import Product, parameters_of, product_of
from .operands import gathers_little, is_worth_it
from .reductions import along, reduce_messages

_AGGREGATIONS = {f"{how.title()}Aggregation.forward": how for how in ("sum", "mean", "min", "max")}
# Those that a fused call does the work of.
_COLLECTING = "_collect", "_lift", "_index_select", "_index_select_safe"
_SKIPPED = *_COLLECTING, "aggregate"
_OF_AGGREGATION = "forward", "reduce", "__call__"


def _hooks_of(*steps: str) -> Any:
    return attrgetter(*(f"_{x}_forward{when}_hooks" for x in steps for when in ("_pre", "")))


_PROPAGATE_HOOKS = _hooks_of("propagate", "message", "aggregate")
_EDGE_HOOKS = _hooks_of("edge_update")
_MODULE_HOOKS = [f"_{x}{when}_hooks" for x in ("forward", "backward") for when in ("", "_pre")]
_GLOBAL_HOOKS = [f"_global{name}" for name in _MODULE_HOOKS]


def _has_hooks(module: torch.nn.Module) -> bool:
    own, shared = vars(module), vars(all_modules)
    return any(map(own.get, _MODULE_HOOKS)) or any(map(shared.get, _GLOBAL_HOOKS))


def _function_of(layer: Any, name: str) -> FunctionType | None:
    """That of its class, unless the layer has its own."""
    function = None if name in vars(layer) else getattr(type(layer), name)
    return function if type(function) is FunctionType else None


def _updates_alone(update: Any) -> bool:
    """Whether `update` takes the aggregated messages and nothing else."""
    if type(update) is not FunctionType or hasattr(update, "__wrapped__"):
        return False
    return update.__code__.co_argcount + update.__code__.co_kwonlyargcount == 2


class Layers:
    """It knows the methods as they were when they were found unchanged."""

    RELIES_ON = (
        *(part for part in releases.TESTED if part.startswith(("MessagePassing.", "Aggregation."))),
        *(part for part in releases.TESTED if part.endswith(".jinja")),
        *_AGGREGATIONS,
        *("module_from_template", "scatter", "broadcast"),
    )

    def __init__(self) -> None:
        self._base = releases.class_of("MessagePassing.propagate")
        self._methods = {name: getattr(self._base, name) for name in _SKIPPED}
        self._scatter = releases.find("scatter")
        self._aggregations = {
            releases.class_of(part): (how, attrgetter(*_OF_AGGREGATION)(releases.class_of(part)))
            for part, how in _AGGREGATIONS.items()
        }
        self._rgcn, self._transformer, self._gatv2 = (
            releases.find(part) if releases.are_unchanged(part) else object()
            for part in ("RGCNConv.message", "TransformerConv.message", "GATv2Conv.edge_update")
        )

    def _has_stock(self, layer: Any, names: tuple[str, ...]) -> bool:
        kind, own, stock = type(layer), vars(layer), self._methods
        return all(name not in own and getattr(kind, name) is stock[name] for name in names)

    def _reduction_of(self, layer: Any) -> str | None:
        """None if anything could tell that the aggregation was not called."""
        module = layer.aggr_module
        how, methods = self._aggregations.get(type(module), (None, ()))
        if how is None or _has_hooks(module):
            return None
        if any(_function_of(module, name) is not x for name, x in zip(_OF_AGGREGATION, methods)):
            return None
        return how if module.reduce.__globals__["scatter"] is self._scatter else None

    def _product_of(self, message: FunctionType, named: dict[str, Any], graph: Graph) -> Any:
        if message is self._rgcn:
            return Product("x") if named.get("edge_type_ptr", ...) is None else None
        absent = []
        for name in parameters_of(message.__code__):
            if name in self._base.special_args or name.endswith("_i"):
                return None
            if name.removesuffix("_j") not in named:
                return None
            if named[name.removesuffix("_j")] is None:
                if not graph.fills_in(name):
                    absent.append(name)
                elif name != "edge_weight":
                    return None
        if sum(name.endswith("_j") for name in parameters_of(message.__code__)) != 1:
            return None
        return product_of(message.__code__, frozenset(absent))

    def propagate(self, layer: Any, /, edge_index: Any, *more: Any, **named: Any) -> Any:
        if gathers_little("product", edge_index, named.values()):
            return None
        message = _function_of(layer, "message")
        if more or message is None or not _updates_alone(_function_of(layer, "update")):
            return None
        if layer.explain or layer.decomposed_layers != 1 or any(_PROPAGATE_HOOKS(layer)):
            return None
        how = self._reduction_of(layer) if self._has_stock(layer, _SKIPPED) else None
        if how is None or self._fuses_itself(layer, edge_index):
            return None
        graph = graph_of(layer, edge_index, named.get("size"))
        if graph is None:
            return None
        # It then reduces by the pointers, with other conventions.
        is_deterministic = getattr(layer.aggr_module, "_deterministic", False)
        if is_deterministic and how in ("min", "max") and graph.has_pointers():
            return None
        if message is self._transformer:
            result = transformer_messages(graph, how, named)
        else:
            product = self._product_of(message, named, graph)
            result = None if product is None else self._multiply(product, how, graph, named)
        return None if result is None else layer.update(result)

    @staticmethod
    def _fuses_itself(layer: Any, edge_index: Any) -> bool:
        """Then `message_and_aggregate` runs, whose products have attempts of their own."""
        if not layer.fuse:
            return False
        if not isinstance(edge_index, Tensor) or edge_index.layout != torch.strided:
            return True
        return layer.SUPPORTS_FUSED_EDGE_INDEX and getattr(edge_index, "is_sorted_by_col", False)

    @staticmethod
    def _multiply(product: Product, how: str, graph: Graph, named: dict[str, Any]) -> Any:
        rows, edges = graph.nodes(named.get(product.features), of_sources=True), len(graph.source)
        if rows is None or not is_worth_it("product", edges, rows, graph.layer.node_dim):
            return None
        axis, weight = graph.layer.node_dim % rows.dim(), None
        if product.weight is not None:
            given: Any = named[product.weight.name]
            given = graph.values if given is None else given
            if not is_plain(given):
                return None
            weight = product.weight.of(given)
            # So under autocast too, where one of the two has 16 bits.
            dtype = torch.promote_types(rows.dtype, weight.dtype)
            rows, weight = rows.to(dtype), weight.to(dtype)
        if rows.dtype not in FLOATS or not isinstance(graph.target_count, int):
            return None
        reduce = partial(
            reduce_messages, how, source=graph.source, target=graph.target, size=graph.target_count
        )
        if weight is None:
            return along(axis, rows, partial(reduce, weight=None))
        if axis == rows.dim() - 2 and weight.shape == (edges, 1):
            return along(axis, rows, partial(reduce, weight=weight.squeeze(1)))
        if axis == 0 and rows.dim() > 2 and weight.shape == (edges, *rows.shape[1:-1], 1):
            return reduce(rows, weight=weight.squeeze(-1))
        return None

    def edge_updater(self, layer: Any, /, edge_index: Any, *more: Any, **named: Any) -> Any:
        if gathers_little("product", edge_index, named.values()):
            return None
        if more or _function_of(layer, "edge_update") is not self._gatv2 or any(_EDGE_HOOKS(layer)):
            return None
        graph = graph_of(layer, edge_index, None) if self._has_stock(layer, _COLLECTING) else None
        return None if graph is None else gatv2_weights(graph, named)

    def fused_classes(self, root: Any = None) -> Iterator[Any]:
        """Those that exist by now, and whose message is one that a call can fuse."""
        for kind in (root or self._base).__subclasses__():
            yield from self.fused_classes(kind)
            if any(getattr(kind, name) is not self._methods[name] for name in _SKIPPED):
                continue
            code = getattr(kind.message, "__code__", None)
            product = code and product_of(code, frozenset())
            # A weight that needs no reshaping has a value for each feature.
            is_product = product is not None and (product.weight is None or product.weight.steps)
            is_known = kind.message in (self._rgcn, self._transformer)
            if (is_product or is_known) and _updates_alone(kind.update):
                yield kind
