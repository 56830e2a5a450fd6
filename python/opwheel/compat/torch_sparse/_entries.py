"""What the methods share: ordering, merging and picking lists of entries.

Note [Order of entries]
Entries are sorted by row. Columns may lie in any order within a row, since PyTorch Geometric passes
`is_sorted=True` for such lists and relies on their order. What needs more must sort for itself.
"""

from typing import List, Optional, Tuple

import torch
from torch import Tensor

from opwheel import ops
from opwheel._torch.compiling import as_size


def fits_int64(sizes: Tuple[int, int]) -> bool:
    """Whether each place in such a matrix has a number."""
    return sizes[1] == 0 or sizes[0] <= 0x7FFFFFFFFFFFFFFF // sizes[1]


def keys_of(row: Tensor, col: Tensor, sizes: Tuple[int, int]) -> Tuple[Tensor, int]:
    """A number for each entry that compares as (row, col) does, and a bound on those."""
    if not fits_int64(sizes):
        row = torch.searchsorted(row.sort()[0], row)
        col = torch.searchsorted(col.sort()[0], col)
        sizes = (row.size(0), col.size(0))
    return (row * sizes[1]).add_(col), sizes[0] * sizes[1]


def may_fall(keys: Tensor) -> bool:
    """A trace keeps the path that it saw, so it takes no shortcut."""
    return torch.jit.is_tracing() or bool((keys[1:] < keys[:-1]).any())


def sorted_keys(keys: Tensor, bound: int) -> Tuple[Tensor, Optional[Tensor]]:
    """The keys in rising order, and the stable permutation for that unless none is needed."""
    if not may_fall(keys):
        return keys, None
    keys, order = ops.index_sort(keys, bound)
    return keys, order


def rises(keys: Tensor) -> bool:
    return bool((keys[1:] > keys[:-1]).all())


def where(mask: Tensor) -> Tensor:
    return mask.nonzero().view(-1)


def pick(value: Optional[Tensor], at: Optional[Tensor]) -> Optional[Tensor]:
    if value is None or at is None:
        return value
    return value.index_select(0, at)


def shape_with(entries: int, like: Tensor) -> List[int]:
    """That of `like`, with another count of entries."""
    shape = list(like.shape)
    shape[0] = entries
    return shape


def merged(
    row: Tensor, col: Tensor, value: Optional[Tensor], sizes: Tuple[int, int], reduce: str
) -> Tuple[Optional[Tensor], Optional[Tensor]]:
    """One entry of each place, in order, or None if that is all as they lie; and their values."""
    keys, bound = keys_of(row, col, sizes)
    if not torch.jit.is_tracing() and rises(keys):
        return None, value
    keys, order = sorted_keys(keys, bound)
    value = pick(value, order)
    is_edge = keys.new_ones(keys.size(0) + 1, dtype=torch.bool)
    is_edge[1:-1] = keys[1:] != keys[:-1]
    if not torch.jit.is_tracing() and bool(is_edge.all()):
        return order, value
    ptr = where(is_edge)
    if value is not None:
        value = ops.segment_csr(value, ptr, None, reduce)
    return ptr[:-1] if order is None else order.index_select(0, ptr[:-1]), value


def pointers(counts: Tensor) -> Tensor:
    return torch.cat([counts.new_zeros(1), counts.cumsum(0)])


def inverse(order: Tensor) -> Tensor:
    places = torch.arange(order.size(0), device=order.device)
    return torch.empty_like(places).scatter_(0, order, places)


def runs(start: Tensor, counts: Tensor) -> Tuple[Tensor, Tensor, Tensor]:
    """Lay runs of positions end to end: their pointers, each position's run, and the positions."""
    ptr = pointers(counts)
    run = ops.ptr2ind(ptr, as_size(ptr[-1]))
    at = torch.arange(run.size(0), device=run.device)
    return ptr, run, at.add_((start - ptr[:-1]).index_select(0, run))


def common_dtype(lead: Tensor, other: Tensor) -> torch.dtype:
    """That of `lead`, as upstream's results have, unless that would cut off part of `other`."""
    keeps = lead.is_complex() or (lead.is_floating_point() and not other.is_complex())
    if keeps or lead.dtype == other.dtype:
        return lead.dtype
    return torch.promote_types(lead.dtype, other.dtype)
