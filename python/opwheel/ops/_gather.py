"""From segments back to their elements."""

from typing import Optional

import torch
from torch import Tensor

from .._torch.out import store


def gather_coo(src: Tensor, index: Tensor, out: Optional[Tensor] = None) -> Tensor:
    """Pick `src[..., index[..., i]]` along the last dimension of `index`, sorted or not.

    `out` is overwritten with the result.
    """
    return store("gather_coo", torch.ops.opwheel.gather_coo(src, index), out)


def gather_csr(src: Tensor, indptr: Tensor, out: Optional[Tensor] = None) -> Tensor:
    """Repeat `src[..., i]` from `indptr[..., i]` up to `indptr[..., i + 1]`, for each i.

    A position in no segment keeps its value in `out`, and is 0 without `out`.
    """
    return store("gather_csr", torch.ops.opwheel.gather_csr(src, indptr, out), out)
