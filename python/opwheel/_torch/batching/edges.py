"""Message passing. On one graph the samples become heads, and else the parts of a larger graph."""

from __future__ import annotations

import torch
from torch import Tensor

from .calls import Call, is_below, require, rule, shifted, steps


def _as_heads(call: Call, *names: str) -> dict[str, Tensor]:
    return {x: call.whole(x).movedim(0, 1) for x in names if call.given.get(x) is not None}


def _end_to_end(call: Call, *names: str) -> dict[str, Tensor]:
    return {x: call.whole(x).flatten(0, 1) for x in names if call.given.get(x) is not None}


def _joined(call: Call, name: str, nodes: int) -> Tensor:
    require(call.rank(name) == 1)
    index = call.whole(name)
    return shifted(call, index, is_below(index, nodes), nodes).flatten()


def _apart(call: Call, result: Tensor, rows: int) -> Tensor:
    return result.view(call.size, rows, *result.shape[1:])


@rule("edge_sum")
def edge_sum(call: Call) -> Tensor:
    require(call.rank("src") >= 2 and call["dim_size"] >= 0)
    values = "src", "weight"
    if not call.is_mapped("source", "target"):
        edges = {name: call[name] for name in ("source", "target")}
        return call.run(**edges, **_as_heads(call, *values)).movedim(1, 0)
    result = call.run(
        source=_joined(call, "source", call.given["src"].size(0)),
        target=_joined(call, "target", call["dim_size"]),
        dim_size=call.size * call["dim_size"],
        **_end_to_end(call, *values),
    )
    return _apart(call, result, call["dim_size"])


@rule("edge_dot")
def edge_dot(call: Call) -> Tensor:
    sides = "left", "right"
    require(all(call.rank(side) >= 2 for side in sides))
    if not call.is_mapped("left_index", "right_index"):
        edges = {f"{side}_index": call[f"{side}_index"] for side in sides}
        return call.run(**edges, **_as_heads(call, *sides)).movedim(1, 0)
    edges = {f"{x}_index": _joined(call, f"{x}_index", call.given[x].size(0)) for x in sides}
    result = call.run(**edges, **_end_to_end(call, *sides))
    return _apart(call, result, call.given["left_index"].size(0))


@rule("edge_softmax", "_edge_softmax_backward")
def edge_softmax(call: Call) -> Tensor:
    require(call.rank("src") >= 1 and call.rank("index") == 1)
    values, dim_size = ("src", "out_grad"), call["dim_size"]
    if not call.is_mapped("index"):
        return call.run(index=call["index"], **_as_heads(call, *values)).movedim(1, 0)
    # The samples' labels take turns, since without dim_size nothing tells where one's end.
    require(call["index"].dtype in (torch.int64, torch.int32))
    index = call["index"].long()
    is_good = is_below(index, (2**63 - 1) // max(call.size, 1))
    labels = torch.where(is_good, index * call.size + steps(call, index, 1), -1)
    result = call.run(
        index=labels.flatten(),
        dim_size=None if dim_size is None else call.size * dim_size,
        **_end_to_end(call, *values),
    )
    return _apart(call, result, index.size(1))
