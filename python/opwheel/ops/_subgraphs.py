"""Parts of a CSR graph that given nodes decide, on the CPU."""

from typing import Optional, Tuple

import torch
from torch import Tensor

from .._torch.python_ops.metis import partition


def subgraph(
    rowptr: Tensor, col: Tensor, nodes: Tensor, return_edge_id: bool = True
) -> Tuple[Tensor, Tensor, Optional[Tensor]]:
    """The edges between `nodes`.

    Returns:
        Their `rowptr` and `col`, by places in `nodes`; and if asked for, their positions in the
        given `col`.
    """
    return torch.ops.opwheel.subgraph(rowptr, col, nodes, return_edge_id)


def saint_subgraph(
    idx: Tensor, rowptr: Tensor, row: Tensor, col: Tensor
) -> Tuple[Tensor, Tensor, Tensor]:
    """`subgraph` with each edge's row in place of `rowptr`. `row` is not read."""
    return torch.ops.opwheel.saint_subgraph(idx, rowptr, col)


def relabel(col: Tensor, idx: Tensor) -> Tuple[Tensor, Tensor]:
    """Number nodes anew: first those of `idx`, and then the others as they appear in `col`.

    Returns:
        The new number of each element of `col`, and the old one of each node.
    """
    return torch.ops.opwheel.relabel(col, idx)


def relabel_one_hop(
    rowptr: Tensor, col: Tensor, value: Optional[Tensor], idx: Tensor, bipartite: bool
) -> Tuple[Tensor, Tensor, Optional[Tensor], Tensor]:
    """The rows `idx` of a matrix, with its columns numbered as by `relabel`.

    Returns:
        The `rowptr`, `col` and `value` of those rows, and the old number of each node. Unless
        `bipartite`, empty rows follow, so that the matrix is square.
    """
    return torch.ops.opwheel.relabel_one_hop(rowptr, col, value, idx, bipartite)


def metis(
    rowptr: Tensor,
    col: Tensor,
    num_partitions: int,
    node_weight: Optional[Tensor] = None,
    edge_weight: Optional[Tensor] = None,
    recursive: bool = False,
) -> Tensor:
    """The part of each node, such that parts weigh about the same and few edges join two.

    It needs the extra `opwheel[metis]`, and is not scriptable.

    Args:
        rowptr: The edges of node i are those from rowptr[i] up to rowptr[i + 1].
        col: The node that each edge reaches. Directions and loops do not count.
        num_partitions: How many parts.
        node_weight: Integers.
        edge_weight: Integers.
        recursive: Halve the graph again and again, and do not cut all parts at once.
    """
    return partition(rowptr, col, num_partitions, node_weight, edge_weight, recursive)
