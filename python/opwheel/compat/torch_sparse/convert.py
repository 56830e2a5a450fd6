"""Lists of entries to and from the matrices of torch and SciPy."""

from typing import Any, Tuple

import torch
from torch import Tensor

from ._parts import checked_matrix
from ._scipy import to_scipy as _to_scipy


def to_torch_sparse(index: Tensor, value: Tensor, m: int, n: int) -> Tensor:
    """An m by n tensor of the layout `torch.sparse_coo`."""
    return checked_matrix(
        "to_torch_sparse", "index", index, value, m, n
    ).to_torch_sparse_coo_tensor()


def from_torch_sparse(A: Tensor) -> Tuple[Tensor, Tensor]:
    """The index and the values of a tensor of the layout `torch.sparse_coo`, coalesced."""
    A = A.coalesce()
    return A.indices(), A.values()


def to_scipy(index: Tensor, value: Tensor, m: int, n: int) -> Any:
    """An m by n `scipy.sparse.coo_matrix`."""
    return _to_scipy(checked_matrix("to_scipy", "index", index, value, m, n), "coo")


def from_scipy(A: Any) -> Tuple[Tensor, Tensor]:
    """The index and the values of any of SciPy's sparse matrices."""
    entries = A.tocoo()
    index = torch.stack(
        [torch.tensor(each, dtype=torch.int64) for each in (entries.row, entries.col)]
    )
    return index, torch.as_tensor(entries.data)
