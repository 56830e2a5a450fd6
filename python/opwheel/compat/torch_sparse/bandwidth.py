"""An order of nodes that brings the entries near the diagonal."""

from typing import Optional, Tuple

import torch
from torch import Tensor

from ._scipy import to_scipy
from .permute import permute
from .tensor import SparseTensor


def reverse_cuthill_mckee(
    src: SparseTensor, is_symmetric: Optional[bool] = None
) -> Tuple[SparseTensor, Tensor]:
    """The matrix in that order, made symmetric if it was not; and the order. It needs SciPy."""
    from scipy.sparse import csgraph

    if not (src.is_symmetric() if is_symmetric is None else is_symmetric):
        src = src.to_symmetric()
    found = csgraph.reverse_cuthill_mckee(to_scipy(src.set_value(None), "csr"), True)
    order = torch.from_numpy(found.astype("int64")).to(src.device())
    return permute(src, order), order
