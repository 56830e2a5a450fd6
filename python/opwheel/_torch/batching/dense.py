"""Dense products, and arithmetic on chosen rows."""

from __future__ import annotations

import torch
from torch import Tensor

from .calls import Call, is_below, joined_pointers, require, rule, shifted


@rule("segment_matmul")
def segment_matmul(call: Call) -> Tensor:
    require(call.rank("input") == 2 and call.rank("other") == 3)
    rows, width = call.given["input"].size(0), call.given["other"].size(2)
    if not call.is_mapped("ptr", "other"):
        # The samples of a row lie side by side, so they share its matrix.
        ptr = torch.where(is_below(call["ptr"], rows + 1), call["ptr"].long(), -1) * call.size
        result = call.op(call["input"].transpose(0, 1).flatten(0, 1), ptr, call["other"])
        return result.view(rows, call.size, width).transpose(0, 1)

    ptr, is_in_run = joined_pointers(call, "ptr", rows)
    # Not by pad, which refuses empty matrices on older torches.
    other = call.whole("other")
    other = torch.cat([other, other.new_zeros(call.size, 1, *other.shape[2:])], 1)
    is_in_run = is_in_run.to(other.device).unsqueeze(2)
    input = call.whole("input").masked_fill(~is_in_run, 0)
    return call.op(input.flatten(0, 1), ptr, other.flatten(0, 1)).view(call.size, rows, width)


@rule("_segment_outer")
def segment_outer(call: Call) -> Tensor:
    require(call.rank("input") == 2 and call.rank("other") == 2)
    ptr, _ = joined_pointers(call, "ptr", call.given["input"].size(0))
    result = call.op(call.whole("input").flatten(0, 1), ptr, call.whole("other").flatten(0, 1))
    return result.view(call.size, call.given["ptr"].size(0), *result.shape[1:])[:, :-1]


@rule("grouped_matmul", "_grouped_matmul")
def grouped_matmul(call: Call) -> list[Tensor]:
    given = call.given
    require(len(given["input"]) == len(given["other"]))
    require(all(x.dim() == 2 and x.is_floating_point() for x in (*given["input"], *given["other"])))
    lefts = [x.mT if given.get("transposes_input") else x for x in call.whole("input")]
    rights = [x.mT if given.get("transposes_other") else x for x in call["other"]]
    return list(map(torch.matmul, lefts, rights))


def _joined_rows(call: Call, side: str) -> tuple[Tensor, Tensor | None]:
    """The operand and its index, which give the rows of all samples end to end."""
    name = f"{side}_index"
    require(call.rank(side) == 2)
    if call[name] is None:
        return call.whole(side).flatten(0, 1), None
    require(call.rank(name) == 1)
    index, rows = call.whole(name), call.given[side].size(0)
    if not call.is_mapped(side):
        return call[side], index.flatten()
    return call[side].flatten(0, 1), shifted(call, index, is_below(index, rows), rows).flatten()


@rule("sampled_op", "_sampled_op")
def sampled_op(call: Call) -> Tensor:
    (left, left_index), (right, right_index) = (_joined_rows(call, x) for x in ("left", "right"))
    count = call.given["left" if left_index is None else "left_index"].size(0)
    result = call.op(left, right, left_index, right_index, call["op"])
    return result.view(call.size, count, result.size(1))
