"""SparseTensor to and from SciPy, which is imported only here and at first use."""

from typing import Any, Optional

import torch

from ._checks import SparseInputError
from .storage import get_layout
from .tensor import SparseTensor


def from_scipy(mat: Any, has_value: bool = True) -> SparseTensor:
    """From any of SciPy's sparse matrices."""
    mat = mat.tocsr()
    rowptr, col = (torch.tensor(each, dtype=torch.int64) for each in (mat.indptr, mat.indices))
    # SciPy sorts a matrix in place, which would take shared values away from their columns.
    value = torch.tensor(mat.data) if has_value else None
    return SparseTensor(None, rowptr, col, value, mat.shape)


def to_scipy(
    self: SparseTensor, layout: Optional[str] = None, dtype: Optional[torch.dtype] = None
) -> Any:
    """A `coo_matrix`, `csr_matrix` or `csc_matrix`, which shares no memory with this one."""
    import scipy.sparse

    if self.dim() != 2:
        raise SparseInputError(f"to_scipy: the matrix must have 2 sizes, but has {self.sizes()}")
    layout = get_layout(layout)
    first, second, value = getattr(self, layout)()
    value = self._values(dtype) if value is None else value
    first, second, value = (each.detach().cpu().numpy() for each in (first, second, value))
    parts = (value, (first, second)) if layout == "coo" else (value, second, first)
    return getattr(scipy.sparse, f"{layout}_matrix")(parts, self.sparse_sizes(), copy=True)
