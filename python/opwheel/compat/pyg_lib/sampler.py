"""Samples of graphs in CSR form."""

from typing import Tuple

import torch
from torch import Tensor

from opwheel._torch.seed import new_seed
from opwheel.ops import hetero_neighbor_sample, neighbor_sample, subgraph

__all__ = ["hetero_neighbor_sample", "neighbor_sample", "random_walk", "subgraph"]

NodeType = str
RelType = str
EdgeType = Tuple[str, str, str]


def random_walk(
    rowptr: Tensor, col: Tensor, seed: Tensor, walk_length: int, p: float = 1.0, q: float = 1.0
) -> Tensor:
    """The nodes of a walk from each of `seed`, [S, walk_length + 1], with node2vec's bias.

    A step back weighs 1 / p, and a step to a node that has no edge to the previous one 1 / q.
    """
    return torch.ops.opwheel.random_walk(rowptr, col, seed, walk_length, p, q, new_seed())[0]
