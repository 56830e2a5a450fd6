"""Samples of neighbours."""

from typing import Optional, Tuple

import torch
from torch import Tensor

from opwheel import ops

from ._checks import SparseInputError, as_picks
from ._entries import pick, where
from ._parts import spans
from .tensor import SparseTensor


def sample(src: SparseTensor, num_neighbors: int, subset: Optional[Tensor] = None) -> Tensor:
    """Draw columns of each row, or of each in `subset`, with replacement: [S, num_neighbors].

    An empty row gives its own number, and is an error if no column has that number.
    """
    if num_neighbors < 0:
        raise SparseInputError(
            f"sample: num_neighbors must not be negative, but is {num_neighbors}"
        )
    if subset is None:
        rows = torch.arange(src.sparse_size(0), device=src.device())
    else:
        rows = as_picks("sample", "subset", subset, src.sparse_size(0), src.device())
    start, counts = spans(src, 0, rows)
    # float32 would reach only 2^24 entries of a row.
    draws = torch.rand([rows.size(0), num_neighbors], dtype=torch.float64, device=rows.device)
    at = draws.mul_(counts.unsqueeze(1)).long().add_(start.unsqueeze(1))
    if bool(counts.all()):
        return src.storage.col().take(at)
    filled, last = where(counts), int(rows[counts == 0].max())
    if last >= src.sparse_size(1):
        raise SparseInputError(f"sample: row {last} of src has no entry to draw")
    out = rows.unsqueeze(1).repeat(1, num_neighbors)
    return out.index_copy_(0, filled, src.storage.col().take(at.index_select(0, filled)))


def sample_adj(
    src: SparseTensor, subset: Tensor, num_neighbors: int, replace: bool = False
) -> Tuple[SparseTensor, Tensor]:
    """Draw up to `num_neighbors` entries of each row in `subset`, or take all for -1.

    Returns:
        The matrix of those entries, and the node of each of its columns, `subset` first.
    """
    rowptr, col, value = src.csr()
    rowptr, col, nodes, at = ops.sample_adj(rowptr, col, subset, num_neighbors, replace)
    sizes = subset.size(0), nodes.size(0)
    return SparseTensor(None, rowptr, col, pick(value, at), sizes, True, True), nodes
