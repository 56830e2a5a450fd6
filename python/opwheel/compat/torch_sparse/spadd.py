"""The sum of two lists of entries."""

from typing import Optional, Tuple

from torch import Tensor

from ._parts import as_pair, checked_matrix
from .add import add


def spadd(
    indexA: Tensor, valueA: Tensor, indexB: Tensor, valueB: Tensor, m: int, n: int
) -> Tuple[Tensor, Optional[Tensor]]:
    """The sorted index and the values of A + B, both m by n."""
    first = checked_matrix("spadd", "indexA", indexA, valueA, m, n)
    return as_pair(add(first, checked_matrix("spadd", "indexB", indexB, valueB, m, n)))
