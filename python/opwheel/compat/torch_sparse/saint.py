"""The subgraph on some nodes, as GraphSAINT takes it."""

from typing import Tuple

from torch import Tensor

from opwheel import ops

from ._entries import pick
from ._parts import matrix
from .tensor import SparseTensor


def saint_subgraph(src: SparseTensor, node_idx: Tensor) -> Tuple[SparseTensor, Tensor]:
    """The matrix among these nodes, numbered by their places; and which entries it has."""
    rowptr, col, value = src.csr()
    # It does not read its `row`, which would take memory for the whole graph.
    row, col, at = ops.saint_subgraph(node_idx, rowptr, col, col)
    return matrix(row, col, pick(value, at), (node_idx.size(0), node_idx.size(0))), at
