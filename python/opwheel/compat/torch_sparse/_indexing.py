"""`matrix[...]`."""

import operator
from typing import Any

import torch

from opwheel._torch.numpy_values import as_plain

from ._checks import SparseInputError
from .index_select import index_select
from .masked_select import masked_select
from .narrow import narrow
from .tensor import SparseTensor


def _along(src: SparseTensor, dim: int, item: Any) -> SparseTensor:
    if isinstance(item, slice):
        start, stop, step = item.indices(src.size(dim))
        length = len(range(start, stop, step))
        if step != 1:
            return index_select(src, dim, start + step * torch.arange(length, device=src.device()))
        return src.copy() if length == src.size(dim) else narrow(src, dim, start, length)
    if isinstance(item, (list, tuple, range)) or getattr(item, "ndim", 0) > 0:
        dtype = None if len(item) > 0 else torch.int64
        try:
            index = torch.as_tensor(item, dtype=dtype, device=src.device())
        except TypeError:
            # Not at first, since it is slow for a long list, and loses a mask's uint8.
            index = torch.as_tensor(as_plain(item), dtype=dtype, device=src.device())
        is_mask = index.dtype in (torch.bool, torch.uint8)
        return (masked_select if is_mask else index_select)(src, dim, index)
    if not hasattr(item, "__index__"):
        raise SparseInputError(f"SparseTensor: {item!r} is no index")
    return narrow(src, dim, operator.index(item), 1)


def getitem(self: SparseTensor, index: Any) -> SparseTensor:
    """Each number, slice, list or mask picks along a dimension of its own, which always stays."""
    items = index if isinstance(index, tuple) else (index,)
    gaps = len([item for item in items if item is ...])
    spare = self.dim() - (len(items) - gaps)
    if gaps > 1 or spare < 0:
        raise SparseInputError(f"SparseTensor: the index {index!r} does not fit {self.sizes()}")
    dim = 0
    for item in items:
        if item is not ...:
            self = _along(self, dim, item)
        dim += spare if item is ... else 1
    return self
