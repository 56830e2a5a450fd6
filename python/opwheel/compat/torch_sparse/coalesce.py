"""Sorts and merges a list of entries."""

from typing import Optional, Tuple

from torch import Tensor

from ._parts import as_pair, checked_matrix


def coalesce(
    index: Tensor, value: Optional[Tensor], m: int, n: int, op: str = "add"
) -> Tuple[Tensor, Optional[Tensor]]:
    """Sort the entries of an m by n matrix, and merge those of each place.

    Args:
        index: [2, E], rows and columns.
        value: [E, ...], or None.
        m: The count of rows.
        n: The count of columns.
        op: "add" (or "sum"), "mean", "min" or "max".
    """
    return as_pair(checked_matrix("coalesce", "index", index, value, m, n).coalesce(op))
