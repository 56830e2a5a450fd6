"""pyg-lib's sort, products and sampled arithmetic."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import pyg_lib
import torch
from torch import Tensor

from opwheel import ops

from .workload import Workload, beside, with_backward


def index_sort() -> Iterator[Workload]:
    for name, count, limit in [
        ("10 M below 1 M", 10_000_000, 1_000_000),
        ("2 M below 10^12", 2_000_000, 10**12),
        ("1 M below 50", 1_000_000, 50),
        ("10,000 below 2,000", 10_000, 2000),
    ]:
        values = torch.randint(limit, (count,))
        peers = {
            "pyg_lib": partial(pyg_lib.ops.index_sort, values, limit),
            "torch.sort": partial(torch.sort, values, stable=True),
        }
        # Upstream's order of equal values is not stable.
        ours = partial(ops.index_sort, values, limit)
        yield Workload(f"index_sort, {name}", ours, peers, essence=lambda result: result[0])


def _by_segments(package: Any, ptr: Tensor, inputs: Tensor, *weights: Tensor) -> Tensor:
    return package.segment_matmul(inputs, ptr, *weights)


def _runs(rows: int, count: int) -> Tensor:
    """Of skewed sizes, as the types of a graph's edges are."""
    ends = (1 / torch.arange(1, count + 1)).cumsum(0)
    return torch.cat([torch.zeros(1), ends / ends[-1] * rows]).round().long()


def matmul() -> Iterator[Workload]:
    for rows, count, width, has_bias in [
        (200_000, 50, 128, False),
        (20_000, 500, 32, False),
        (50_000, 8, 64, True),
    ]:
        ptr, inputs = _runs(rows, count), torch.randn(rows, width)
        weights = [
            torch.randn(count, width, width) / width,
            *[torch.randn(count, width)] * has_bias,
        ]
        name = f"segment_matmul, {rows:,} x {width} in {count} runs{', bias' * has_bias}"
        ours, theirs = (partial(_by_segments, each, ptr) for each in (ops, pyg_lib.ops))
        # The gradient of a matrix has thousands of terms.
        yield from with_backward(name, ours, {"pyg_lib": theirs}, inputs, *weights, tolerance=1e-2)

    for rows, count, width in (50_000, 12, 128), (5000, 100, 32):
        groups = [torch.randn(size, width) for size in _runs(rows, count).diff().tolist()]
        # Transposed, as a linear layer's are.
        weights = [(torch.randn(width, width) / width).t() for _ in groups]
        name = f"grouped_matmul, {rows:,} x {width} in {count} groups"
        yield beside(pyg_lib.ops, "grouped_matmul", name, groups, weights)


def sampled() -> Iterator[Workload]:
    for op, width in ("add", 64), ("mul", 64), ("div", 4):
        left, right = torch.rand(2, 100_000, width) + 1
        left_index, right_index = torch.randint(100_000, (2, 1_000_000))
        ours, theirs = (
            partial(getattr(each, f"sampled_{op}"), left_index=left_index, right_index=right_index)
            for each in (ops, pyg_lib.ops)
        )
        name = f"sampled_{op}, 1 M of 100,000 x {width}"
        yield from with_backward(name, ours, {"pyg_lib": theirs}, left, right)
