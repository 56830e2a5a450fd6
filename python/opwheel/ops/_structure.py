"""The structure of sparse matrices."""

import torch
from torch import Tensor


def ind2ptr(ind: Tensor, size: int) -> Tensor:
    """Turn sorted row indices below `size` into `size + 1` CSR pointers."""
    return torch.ops.opwheel.ind2ptr(ind, size)


def ptr2ind(ptr: Tensor, count: int) -> Tensor:
    """Turn CSR pointers that run from 0 to `count` into the row index of each entry."""
    return torch.ops.opwheel.ptr2ind(ptr, count)


def non_diag_mask(row: Tensor, col: Tensor, rows: int, columns: int, offset: int = 0) -> Tensor:
    """Where the entries of a matrix land once a whole diagonal is merged in.

    Args:
        row: The entries' rows, sorted.
        col: Their columns, sorted within each row. Remove entries on the diagonal first.
        rows: The height of the matrix.
        columns: Its width.
        offset: Which diagonal: column minus row.

    Returns:
        A bool for each entry of the merged matrix, in row-major order: False on the diagonal.
    """
    return torch.ops.opwheel.non_diag_mask(row, col, rows, columns, offset)
