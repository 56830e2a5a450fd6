"""Partitions a graph with pymetis.

METIS takes a simple, undirected graph on trust, and corrupts memory on any other.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ..._base.errors import OpwheelError


def _refuse(problem: str) -> ValueError:
    return ValueError(f"opwheel::metis: {problem}")


def _imported_pymetis() -> Any:
    try:
        import pymetis
        from pymetis import CSRAdjacency  # noqa: F401  (old releases lack it)
    except ImportError as error:
        raise OpwheelError(
            f"opwheel::metis needs pymetis 2025.2 or later ({error}), which the extra "
            "opwheel[metis] has.\n"
            "To mend this, run: pip install --upgrade pymetis"
        ) from None
    return pymetis


def _checked(
    name: str, tensor: Tensor, size: int | None = None, limit: int | None = None
) -> Tensor:
    """A vector of `size` integers from 0 to `limit`, as int64 on the CPU."""
    if tensor.is_floating_point() or tensor.is_complex():
        raise _refuse(f"{name} must hold integers, but is {tensor.dtype}")
    if tensor.dim() != 1 or size not in (None, len(tensor)):
        wanted = "one dimension" if size is None else f"shape [{size}]"
        raise _refuse(f"{name} must have {wanted}, but has shape {list(tensor.shape)}")
    values = tensor.to("cpu", torch.int64)
    outside = values < 0 if limit is None else (values < 0) | (values > limit)
    for position in outside.nonzero()[:1, 0].tolist():
        wanted = "not be negative" if limit is None else f"be within 0 and {limit}"
        raise _refuse(
            f"{name} must {wanted}, but holds {int(values[position])} at position {position}"
        )
    return values


def _within_range(weight: Tensor, most: int) -> Tensor:
    """METIS adds weights up in its own integers. Only their ratios matter to it."""
    total = float(weight.double().sum())
    if total <= most:
        return weight
    return (weight.double() * (most / total)).ceil().long()


def _summed(keys: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    keys, places = keys.unique(return_inverse=True)
    return keys, weight.new_zeros(len(keys)).index_add_(0, places, weight)


def _undirected(
    row: Tensor, col: Tensor, weight: Tensor | None, nodes: int
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Without loops. Repeated edges add up, and of two directions the heavier counts."""
    kept = row != col if weight is None else (row != col) & (weight > 0)
    row, col = row[kept], col[kept]
    keys = row * nodes + col
    if weight is None:
        both = torch.cat([keys, col * nodes + row])
        both = both.sort().values.unique_consecutive()
    else:
        keys, weight = _summed(keys, weight[kept])
        reverse = keys % nodes * nodes + keys.div(nodes, rounding_mode="floor")
        both, places = torch.cat([keys, reverse]).unique(return_inverse=True)
        weight = torch.ops.opwheel.scatter_max(weight.repeat(2), places, 0, None, len(both))[0]
    return both.div(nodes, rounding_mode="floor"), both % nodes, weight


def partition(
    rowptr: Tensor,
    col: Tensor,
    num_partitions: int,
    node_weight: Tensor | None,
    edge_weight: Tensor | None,
    recursive: bool,
) -> Tensor:
    pymetis = _imported_pymetis()
    if num_partitions < 1:
        raise _refuse(f"num_partitions must be at least 1, but is {num_partitions}")
    pointers = _checked("rowptr", rowptr, limit=col.numel())
    nodes = len(pointers) - 1
    if nodes < 0 or pointers[0] != 0 or pointers[-1] != col.numel() or (pointers.diff() < 0).any():
        raise _refuse(f"rowptr must rise from 0 to the size of col, {col.numel()}, but is {rowptr}")
    targets = _checked("col", col, limit=nodes - 1)

    index_type = pymetis.zero_copy_dtype()
    most = 2 ** (8 * index_type.itemsize - 4)
    if max(nodes, 2 * len(targets)) > most or nodes > 2**31:
        raise _refuse(
            f"rowptr has {nodes} nodes and col {len(col)} edges, which METIS cannot count"
        )
    if node_weight is not None:
        node_weight = _within_range(_checked("node_weight", node_weight, nodes), most)
    if edge_weight is not None:
        edge_weight = _within_range(_checked("edge_weight", edge_weight, len(targets)), most)
    # METIS cannot leave a part empty on purpose.
    if num_partitions >= nodes:
        return torch.arange(nodes, device=rowptr.device)

    sources = torch.ops.opwheel.ptr2ind(pointers, len(targets))
    sources, targets, edge_weight = _undirected(sources, targets, edge_weight, nodes)
    if node_weight is not None and not node_weight.any():
        node_weight = None

    def for_metis(values: Tensor | None) -> Any:
        return (
            None if values is None else values.contiguous().numpy().astype(index_type, copy=False)
        )

    graph = pymetis.CSRAdjacency(
        for_metis(torch.ops.opwheel.ind2ptr(sources, nodes)), for_metis(targets)
    )
    weights = {"vweights": for_metis(node_weight), "eweights": for_metis(edge_weight)}
    parts = pymetis.part_graph(num_partitions, graph, recursive=recursive, **weights).vertex_part
    return torch.tensor(list(parts), dtype=torch.int64, device=rowptr.device)


def partition_by_edges(
    rowptr: Tensor, col: Tensor, value: Tensor | None, num_parts: int, recursive: bool
) -> Tensor:
    return partition(rowptr, col, num_parts, None, value, recursive)


def partition_by_edges_and_nodes(
    rowptr: Tensor,
    col: Tensor,
    value: Tensor | None,
    node_weight: Tensor | None,
    num_parts: int,
    recursive: bool,
    num_workers: int = 1,
) -> Tensor:
    return partition(rowptr, col, num_parts, node_weight, value, recursive)
