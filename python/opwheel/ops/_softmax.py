"""Softmax within runs of elements."""

import torch
from torch import Tensor


def softmax_csr(src: Tensor, ptr: Tensor, dim: int = 0) -> Tensor:
    """The softmax along `dim` of each run from `ptr[i]` up to `ptr[i + 1]`.

    An element of no run gives 0.
    """
    return torch.ops.opwheel.softmax_csr(src, ptr, dim)
