"""The product of two lists of entries."""

from typing import Optional, Tuple

from torch import Tensor

from ._parts import as_pair, checked_matrix, in_order
from .matmul import spspmm_sum


def spspmm(
    indexA: Tensor,
    valueA: Optional[Tensor],
    indexB: Tensor,
    valueB: Optional[Tensor],
    m: int,
    k: int,
    n: int,
    coalesced: bool = False,
) -> Tuple[Tensor, Optional[Tensor]]:
    """The sorted index and the values of A, m by k, times B, k by n.

    The entries may be in any order and may repeat, whatever `coalesced` is.
    """
    first = in_order(checked_matrix("spspmm", "indexA", indexA, valueA, m, k))
    second = in_order(checked_matrix("spspmm", "indexB", indexB, valueB, k, n))
    return as_pair(spspmm_sum(first, second))
