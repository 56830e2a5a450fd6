"""A CSR matrix times another."""

from typing import Optional, Tuple

import torch
from torch import Tensor


def spspmm_sum(
    rowptr_a: Tensor,
    col_a: Tensor,
    value_a: Optional[Tensor],
    rowptr_b: Tensor,
    col_b: Tensor,
    value_b: Optional[Tensor],
    columns: int,
) -> Tuple[Tensor, Tensor, Optional[Tensor]]:
    """The product of A and B, each given as `spmm` takes it. `columns` is the width of B.

    Returns:
        The product's `rowptr`, `col` and `value`, which is None if both given ones are. Columns are
        sorted within each row, and an entry that comes to exactly 0 is left out.
    """
    return torch.ops.opwheel.spspmm_sum(rowptr_a, col_a, value_a, rowptr_b, col_b, value_b, columns)
