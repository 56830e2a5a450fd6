"""Random matchings and walks on a graph that is given as a list of edges."""

from typing import List, Optional, Tuple, Union

import torch
from torch import Tensor

from .._torch.compiling import as_size, is_recorded
from .._torch.seed import new_seed


def _highest(op: str, name: str, nodes: Tensor, num_nodes: Optional[int]) -> int:
    if nodes.numel() == 0:
        return -1
    lowest, highest = int(nodes.min()), int(nodes.max())
    if lowest < 0:
        raise ValueError(f"opwheel::{op}: {name} must not be negative, but holds {lowest}")
    if num_nodes is not None and highest >= num_nodes:
        raise ValueError(f"opwheel::{op}: {name} holds {highest}, but num_nodes is {num_nodes}")
    return highest


def _check_like_row(op: str, name: str, per_edge: Tensor, row: Tensor) -> None:
    if row.dim() != 1 or per_edge.shape != row.shape:
        raise ValueError(
            f"opwheel::{op}: row and {name} must be vectors of one length, "
            f"but have shapes {list(row.shape)} and {list(per_edge.shape)}"
        )


def _check_lists(op: str, lists: List[Tensor], num_nodes: Optional[int]) -> None:
    """`lists` is row, col and perhaps start."""
    names = ["row", "col", "start"]
    _check_like_row(op, "col", lists[1], lists[0])
    if num_nodes is not None and num_nodes < 0:
        raise ValueError(f"opwheel::{op}: num_nodes must not be negative, but is {num_nodes}")
    for i, nodes in enumerate(lists):
        if nodes.is_floating_point():
            raise ValueError(f"opwheel::{op}: {names[i]} must hold integers, but is {nodes.dtype}")


def _count_nodes(op: str, lists: List[Tensor], num_nodes: Optional[int]) -> int:
    """Sorting the edges needs these checks done first."""
    names = ["row", "col", "start"]
    if is_recorded():
        # A graph cannot branch on values, so the ops are left to refuse a bad node.
        if num_nodes is not None:
            return num_nodes
        counts = torch.cat([nodes.flatten().long() + 1 for nodes in lists])
        return as_size(torch.cat([counts, counts.new_zeros(1)]).max())
    highest = max([_highest(op, names[i], nodes, num_nodes) for i, nodes in enumerate(lists)])
    return highest + 1 if num_nodes is None else num_nodes


def _renumbered(row: Tensor, col: Tensor, start: Tensor) -> Tuple[Tensor, Tensor, Tensor, Tensor]:
    """Each node as its place among the distinct ones, in order; and then those, with a rest."""
    starts = start.long().flatten()
    named = torch.cat([row.long(), col.long(), starts])
    names, order = named.sort()
    # Not by searchsorted, which ONNX lacks.
    ranks = (names != torch.cat([names[:1], names[:-1]])).long().cumsum(0)
    # A negative node stays, to be refused.
    places = torch.where(named < 0, named, ranks.scatter(0, order, ranks))
    rows, cols, starts = places.split([row.size(0), col.size(0), starts.size(0)])
    return rows, cols, starts.view_as(start), names.scatter(0, ranks, names)


def graclus_cluster(
    row: Tensor, col: Tensor, weight: Optional[Tensor] = None, num_nodes: Optional[int] = None
) -> Tensor:
    """Pair nodes greedily, in random order, each with a neighbour that is still free.

    Args:
        row: The first node of each edge.
        col: The second.
        weight: With it, a node takes its heaviest free edge. Without, a random one.
        num_nodes: By default, one more than the highest node.

    Returns:
        For each node, the lower of its own number and its partner's.
    """
    _check_lists("graclus_cluster", [row, col], num_nodes)
    nodes = _count_nodes("graclus_cluster", [row, col], num_nodes)
    if weight is None:
        shuffled = torch.randperm(row.size(0), device=row.device)
        row, col = row[shuffled], col[shuffled]
    row, order = torch.ops.opwheel.index_sort(row)
    if weight is not None:
        _check_like_row("graclus_cluster", "weight", weight, row)
        weight = weight[order]
    return torch.ops.opwheel.graclus(
        torch.ops.opwheel.ind2ptr(row, nodes), col[order], weight, new_seed()
    )


def random_walk(
    row: Tensor,
    col: Tensor,
    start: Tensor,
    walk_length: int,
    p: float = 1,
    q: float = 1,
    coalesced: bool = True,
    num_nodes: Optional[int] = None,
    return_edge_indices: bool = False,
) -> Union[Tensor, Tuple[Tensor, Tensor]]:
    """Walk from each node of `start`, with node2vec's bias. A node without edges is never left.

    Args:
        row: The node that each edge leaves.
        col: The node that it reaches.
        start: [S].
        walk_length: The count of steps.
        p: A step back weighs 1 / p.
        q: A step to a node that has no edge to the previous one weighs 1 / q.
        coalesced: Sort the edges first. Without this, `row` must be sorted.
        num_nodes: By default, one more than the highest node.
        return_edge_indices: Also give the position of each edge taken, after sorting, or -1.

    Returns:
        The nodes, [S, walk_length + 1]; and if asked for, the edges, [S, walk_length].
    """
    _check_lists("random_walk", [row, col, start], num_nodes)
    # Where few numbers name a node, pointers for all of them would cost more than new numbers.
    nodes, is_sparse = 0, True
    if num_nodes is not None or not is_recorded():
        nodes = _count_nodes("random_walk", [row, col, start], num_nodes)
        is_sparse = not is_recorded() and nodes > 32 * (row.numel() + start.numel()) + 4096
    names: Optional[Tensor] = None
    if is_sparse:
        row, col, start, names = _renumbered(row, col, start)
        nodes = names.size(0)
    if coalesced:
        order = torch.ops.opwheel.index_sort(row.long() * nodes + col)[1]
        row, col = row[order], col[order]
    elif not is_recorded() and bool((row[1:] < row[:-1]).any()):
        raise ValueError("opwheel::random_walk: row must be sorted, since coalesced is False")
    rowptr = torch.ops.opwheel.ind2ptr(row, nodes)
    walks, edges = torch.ops.opwheel.random_walk(rowptr, col, start, walk_length, p, q, new_seed())
    if names is not None:
        walks = names[walks]
    if return_edge_indices:
        return walks, edges
    return walks
