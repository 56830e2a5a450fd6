"""A list of entries times a dense matrix."""

import torch
from torch import Tensor

from opwheel import ops

from ._checks import SparseInputError, as_vector, checked_pair


def spmm(index: Tensor, value: Tensor, m: int, n: int, matrix: Tensor) -> Tensor:
    """An m by n matrix times a dense one.

    Args:
        index: [2, E], rows and columns, in any order.
        value: [E].
        m: The count of rows.
        n: The count of columns.
        matrix: [..., n, K].

    Returns:
        [..., m, K].
    """
    index = checked_pair("spmm", "index", index)
    if matrix.dim() < 2 or matrix.size(-2) != n:
        raise SparseInputError(f"spmm: matrix must be [..., {n}, K], but is {list(matrix.shape)}")
    row, col = as_vector("spmm", "index", index[0]), as_vector("spmm", "index", index[1])
    # For wide rows, sorting costs less than a row of products for each entry.
    if matrix.size(-1) >= 16 and m is not None and value.shape == row.shape:
        dtype = torch.promote_types(value.dtype, matrix.dtype)
        row, order = ops.index_sort(row, m)
        col, value = col.index_select(0, order), value.index_select(0, order)
        return ops.spmm(ops.ind2ptr(row, m), col, value.to(dtype), matrix.to(dtype))
    products = matrix.index_select(-2, col) * value.unsqueeze(-1)
    return ops.scatter_sum(products, row, -2, None, m)
