"""The attention of TransformerConv and GATv2Conv. GATConv needs only a fused message."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

from torch import Tensor
from torch.nn import functional

from ..any_order import Forms, with_any_order
from ..tensors import is_plain_float, kept
from .graphs import Graph
from .operands import is_worth_it
from .reductions import ours, reduce_messages


def _are_heads(graph: Graph, *tensors: Any) -> bool:
    """Whether all are [nodes, heads, channels] in one dtype, and enough of them."""
    if graph.layer.node_dim != 0 or not all(is_plain_float(x) and x.dim() == 3 for x in tensors):
        return False
    row, dtype = tensors[0].shape[1:], tensors[0].dtype
    are_alike = all(x.shape[1:] == row and x.dtype == dtype for x in tensors)
    return are_alike and is_worth_it("product", len(graph.source), tensors[0])


def _attend(graph: Graph, method: Any, scores: Tensor) -> tuple[Tensor, Tensor]:
    """The weights before and after dropout, in the order of the edges, so the same ones drop."""
    softmax = method.__globals__["softmax"]
    weights = softmax(scores, graph.target, graph.pointers(), graph.target_count)
    return weights, functional.dropout(weights, graph.layer.dropout, graph.layer.training)


def transformer_messages(graph: Graph, how: str, named: dict[str, Any]) -> Tensor | None:
    """Reduced into their targets."""
    layer, source, target = graph.layer, graph.source, graph.target
    has_features = named.get("edge_attr") is not None or graph.fills_in("edge_attr")
    if has_features or layer.lin_edge is not None:
        return None
    query = graph.nodes(named.get("query"), of_sources=False)
    key, value = (graph.nodes(named.get(name), of_sources=True) for name in ("key", "value"))
    if not _are_heads(graph, query, key, value):
        return None
    scores = ours.edge_dot(kept(query), kept(key), target, source) / math.sqrt(layer.out_channels)
    layer._alpha, weight = _attend(graph, layer.message, scores)
    return reduce_messages(how, value, source, target, weight, graph.target_count)


def _plain_leaky_dot(
    slope: float, left: Tensor, right: Tensor, source: Tensor, target: Tensor, att: Tensor
) -> Tensor:
    both = left.index_select(0, source) + right.index_select(0, target)
    return (functional.leaky_relu(both, slope) * att).sum(-1)


def gatv2_weights(graph: Graph, named: dict[str, Any]) -> Tensor | None:
    layer, slope = graph.layer, graph.layer.negative_slope
    if named.keys() != {"x", "edge_attr"} or named["edge_attr"] is not None:
        return None
    left, right = (graph.nodes(named["x"], of_sources) for of_sources in (True, False))
    if graph.fills_in("edge_attr") or not _are_heads(graph, left, right, layer.att):
        return None
    if len(layer.att) != 1:
        return None

    def gradients(grad: Tensor, *operands: Any) -> tuple[Any, ...]:
        *of_nodes, of_att = ours._edge_leaky_dot_backward(grad, *operands, slope)
        return *of_nodes, None, None, of_att

    forms = Forms(
        lambda *operands: ours.edge_leaky_dot(*operands, slope),
        gradients,
        partial(_plain_leaky_dot, slope),
    )
    operands = kept(left), kept(right), graph.source, graph.target, layer.att[0]
    return _attend(graph, layer.edge_update, with_any_order(forms, *operands))[1]
