"""The class SparseTensor, with the methods that TorchScript may call."""

from typing import Any, List, Optional, Tuple

import torch
from torch import Tensor

from ._checks import SparseInputError, checked_pair, checked_size
from ._entries import pick
from .storage import SparseStorage


class Unscripted:
    """TorchScript compiles a class's own methods alone, so `_methods.py` puts the others here."""


def _lie_alike(first: SparseStorage, second: SparseStorage) -> bool:
    if not torch.equal(first.row(), second.row()) or not torch.equal(first.col(), second.col()):
        return False
    ours, theirs = first.value(), second.value()
    if ours is None or theirs is None:
        return ours is None and theirs is None
    return ours.shape == theirs.shape and bool((ours == theirs).all())


def _have_equal_entries(first: SparseStorage, second: SparseStorage) -> bool:
    # See Note [Order of entries].
    return _lie_alike(first, second) or _lie_alike(first.copy()._sort_(), second.copy()._sort_())


class SparseTensor(Unscripted):
    """A sparse matrix, whose entries may be tensors. The arguments are those of `SparseStorage`.

    A `dtype` that a method takes beside other things is that of the ones which stand for missing
    values.
    """

    def __init__(
        self,
        row: Optional[Tensor] = None,
        rowptr: Optional[Tensor] = None,
        col: Optional[Tensor] = None,
        value: Optional[Tensor] = None,
        sparse_sizes: Optional[Tuple[Optional[int], Optional[int]]] = None,
        is_sorted: bool = False,
        trust_data: bool = False,
    ) -> None:
        self.storage = SparseStorage(
            row, rowptr, col, value, sparse_sizes, is_sorted=is_sorted, trust_data=trust_data
        )

    @classmethod
    def from_storage(cls, storage: SparseStorage) -> "SparseTensor":
        """It shares the tensors of `storage`, but later changes of either leave the other alone."""
        col = storage._col
        out = SparseTensor(col, None, col, None, storage._sparse_sizes, True, True)
        out.storage._share_(storage)
        return out

    @classmethod
    def from_edge_index(
        cls,
        edge_index: Tensor,
        edge_attr: Optional[Tensor] = None,
        sparse_sizes: Optional[Tuple[Optional[int], Optional[int]]] = None,
        is_sorted: bool = False,
        trust_data: bool = False,
    ) -> "SparseTensor":
        edge_index = checked_pair("from_edge_index", "edge_index", edge_index)
        row, col = edge_index[0], edge_index[1]
        return SparseTensor(row, None, col, edge_attr, sparse_sizes, is_sorted, trust_data)

    @classmethod
    def from_dense(cls, mat: Tensor, has_value: bool = True) -> "SparseTensor":
        """The places of `mat`, [M, N, ...], that are not all 0."""
        if mat.dim() < 2:
            raise SparseInputError(f"from_dense: mat must be a matrix, but is {list(mat.shape)}")
        places = (mat if mat.dim() == 2 else (mat != 0).flatten(2).any(2)).nonzero()
        row, col = places[:, 0], places[:, 1]
        value = mat[row, col] if has_value else None
        return SparseTensor(row, None, col, value, (mat.size(0), mat.size(1)), True, True)

    @classmethod
    def from_torch_sparse_coo_tensor(cls, mat: Tensor, has_value: bool = True) -> "SparseTensor":
        mat = mat.coalesce()
        index, value = mat.indices(), mat.values() if has_value else None
        index = checked_pair("from_torch_sparse_coo_tensor", "the indices of mat", index)
        return SparseTensor(index[0], None, index[1], value, (mat.size(0), mat.size(1)), True, True)

    @classmethod
    def from_torch_sparse_csr_tensor(cls, mat: Tensor, has_value: bool = True) -> "SparseTensor":
        rowptr, col = mat.crow_indices(), mat.col_indices()
        value = mat.values() if has_value else None
        return SparseTensor(None, rowptr, col, value, (mat.size(0), mat.size(1)), True, True)

    @classmethod
    def eye(
        cls,
        M: int,
        N: Optional[int] = None,
        has_value: bool = True,
        dtype: Optional[torch.dtype] = None,
        device: Optional[torch.device] = None,
        fill_cache: bool = False,
    ) -> "SparseTensor":
        sizes = checked_size("eye", M), checked_size("eye", M if N is None else N)
        index = torch.arange(min(sizes[0], sizes[1]), device=device)
        value = torch.ones(index.size(0), dtype=dtype, device=device) if has_value else None
        out = SparseTensor(index, None, index.clone(), value, sizes, True, True)
        return out.fill_cache_() if fill_cache else out

    def copy(self) -> "SparseTensor":
        """One that shares the tensors."""
        return self.from_storage(self.storage)

    def clone(self) -> "SparseTensor":
        return self.from_storage(self.storage.clone())

    # Entries

    def coo(self) -> Tuple[Tensor, Tensor, Optional[Tensor]]:
        """`row`, `col` and `value`."""
        return self.storage.row(), self.storage._col, self.storage._value

    def csr(self) -> Tuple[Tensor, Tensor, Optional[Tensor]]:
        """`rowptr`, `col` and `value`."""
        return self.storage.rowptr(), self.storage._col, self.storage._value

    def csc(self) -> Tuple[Tensor, Tensor, Optional[Tensor]]:
        """`colptr`, and `row` and `value` in the order of the columns."""
        order = self.storage.csr2csc()
        row, _, value = self.coo()
        return self.storage.colptr(), row.index_select(0, order), pick(value, order)

    def has_value(self) -> bool:
        return self.storage.has_value()

    def _values(self, dtype: Optional[torch.dtype]) -> Tensor:
        value = self.storage._value
        return torch.ones(self.nnz(), dtype=dtype, device=self.device()) if value is None else value

    def set_value_(self, value: Optional[Tensor], layout: Optional[str] = None) -> "SparseTensor":
        """With the layout "csc", `value` is in the order of the columns."""
        self.storage.set_value_(value, layout)
        return self

    def set_value(self, value: Optional[Tensor], layout: Optional[str] = None) -> "SparseTensor":
        return self.from_storage(self.storage.set_value(value, layout))

    def fill_value_(self, fill_value: float, dtype: Optional[torch.dtype] = None) -> "SparseTensor":
        value = torch.full([self.nnz()], fill_value, dtype=dtype, device=self.device())
        return self.set_value_(value, "coo")

    def fill_value(self, fill_value: float, dtype: Optional[torch.dtype] = None) -> "SparseTensor":
        return self.copy().fill_value_(fill_value, dtype)

    def is_coalesced(self) -> bool:
        return self.storage.is_coalesced()

    def coalesce(self, reduce: str = "sum") -> "SparseTensor":
        """Merge the entries of each place, by "sum" (or "add"), "mean", "min" or "max"."""
        return self.from_storage(self.storage.coalesce(reduce))

    def fill_cache_(self) -> "SparseTensor":
        self.storage.fill_cache_()
        return self

    def clear_cache_(self) -> "SparseTensor":
        self.storage.clear_cache_()
        return self

    def __eq__(self, other: Any) -> bool:
        if isinstance(other, SparseTensor):
            same_shape = self.sizes() == other.sizes()
            return same_shape and _have_equal_entries(self.storage, other.storage)
        else:
            return False

    # Shape

    def sparse_sizes(self) -> Tuple[int, int]:
        return self.storage._sparse_sizes

    def sparse_size(self, dim: int) -> int:
        return self.storage._sparse_sizes[dim]

    def sizes(self) -> List[int]:
        """The two sparse sizes, and then those of an entry."""
        sizes, value = list(self.storage._sparse_sizes), self.storage._value
        return sizes if value is None else sizes + list(value.shape[1:])

    def size(self, dim: int) -> int:
        return self.sizes()[dim]

    def dim(self) -> int:
        value = self.storage._value
        return 2 if value is None else value.dim() + 1

    def nnz(self) -> int:
        return self.storage._col.size(0)

    def numel(self) -> int:
        """The count of stored numbers."""
        value = self.storage._value
        return self.nnz() if value is None else value.numel()

    def sparse_resize(self, sparse_sizes: Tuple[int, int]) -> "SparseTensor":
        return self.from_storage(self.storage.sparse_resize(sparse_sizes))

    def sparse_reshape(self, num_rows: int, num_cols: int) -> "SparseTensor":
        return self.from_storage(self.storage.sparse_reshape(num_rows, num_cols))

    # Structure

    def density(self) -> float:
        places = float(self.sparse_size(0)) * self.sparse_size(1)
        return self.nnz() / places if places > 0 else 0.0

    def sparsity(self) -> float:
        return 1.0 - self.density()

    def avg_row_length(self) -> float:
        return self.nnz() / self.sparse_size(0)

    def avg_col_length(self) -> float:
        return self.nnz() / self.sparse_size(1)

    def _distances(self) -> Tensor:
        return (self.storage._col - self.storage.row()).abs()

    def bandwidth(self) -> int:
        """The greatest distance of an entry from the diagonal."""
        return int(self._distances().max()) if self.nnz() > 0 else 0

    def avg_bandwidth(self) -> float:
        return float(self._distances().double().mean())

    def bandwidth_proportion(self, bandwidth: int) -> float:
        """The share of the entries that are at most so far from the diagonal."""
        return float((self._distances() <= bandwidth).double().mean())

    def is_quadratic(self) -> bool:
        return self.sparse_size(0) == self.sparse_size(1)

    def is_symmetric(self) -> bool:
        row, col, _ = self.coo()
        # The sums tell most matrices that are not, without a sort.
        if not self.is_quadratic() or bool(row.sum() != col.sum()):
            return False
        return _have_equal_entries(self.storage, self.storage._transposed())

    def to_symmetric(self, reduce: str = "sum") -> "SparseTensor":
        """Merge it with its transpose as `coalesce` does. A sum doubles the diagonal."""
        row, col, value = self.coo()
        size = max(self.sparse_size(0), self.sparse_size(1))
        twice = None if value is None else torch.cat([value, value])
        row, col = torch.cat([row, col]), torch.cat([col, row])
        return SparseTensor(row, None, col, twice, (size, size), True, True).coalesce(reduce)

    # Gradients

    def detach_(self) -> "SparseTensor":
        value = self.storage._value
        if value is not None:
            value.detach_()
        return self

    def detach(self) -> "SparseTensor":
        value = self.storage._value
        return self.set_value(None if value is None else value.detach(), "coo")

    def requires_grad(self) -> bool:
        value = self.storage._value
        return value is not None and value.requires_grad

    def requires_grad_(
        self, requires_grad: bool = True, dtype: Optional[torch.dtype] = None
    ) -> "SparseTensor":
        if requires_grad or self.has_value():
            self.storage._value = self._values(dtype).requires_grad_(requires_grad)
        return self

    # Other formats

    def to_dense(self, dtype: Optional[torch.dtype] = None) -> Tensor:
        """The values of one place are summed. Without values, a place that is taken holds 1."""
        value = self._values(dtype)
        places: List[Optional[Tensor]] = [self.storage.row(), self.storage._col]
        return value.new_zeros(self.sizes()).index_put_(places, value, self.has_value())  # type: ignore[arg-type]

    def to_torch_sparse_coo_tensor(self, dtype: Optional[torch.dtype] = None) -> Tensor:
        index = torch.stack([self.storage.row(), self.storage._col])
        return torch.sparse_coo_tensor(
            index, self._values(dtype), self.sizes(), device=self.device()
        )

    def to_torch_sparse_csr_tensor(self, dtype: Optional[torch.dtype] = None) -> Tensor:
        rowptr, col, _ = self.csr()
        return torch.sparse_csr_tensor(
            rowptr, col, self._values(dtype), self.sizes(), device=self.device()
        )

    def to_torch_sparse_csc_tensor(self, dtype: Optional[torch.dtype] = None) -> Tensor:
        colptr, row, value = self.csc()
        values = self._values(dtype) if value is None else value
        return torch.sparse_csc_tensor(colptr, row, values, self.sizes(), device=self.device())

    # Devices

    def device(self) -> torch.device:
        return self.storage._col.device

    def is_cuda(self) -> bool:
        return self.storage._col.is_cuda

    def to_device(self, device: torch.device, non_blocking: bool = False) -> "SparseTensor":
        if device == self.device():
            return self
        return self.from_storage(self.storage.to_device(device, non_blocking))

    def device_as(self, tensor: Tensor, non_blocking: bool = False) -> "SparseTensor":
        return self.to_device(tensor.device, non_blocking)

    def cpu(self) -> "SparseTensor":
        return self.to_device(torch.device("cpu"), False)

    def cuda(self, device: Optional[int] = None, non_blocking: bool = False) -> "SparseTensor":
        """In eager code, `device` is whatever `Tensor.cuda` takes."""
        if torch.jit.is_scripting():
            name = "cuda" if device is None else f"cuda:{device}"
            return self.to_device(torch.device(name), non_blocking)
        else:
            return self.device_as(self.storage._col[:0].cuda(device), non_blocking)

    def pin_memory(self) -> "SparseTensor":
        return self.from_storage(self.storage.pin_memory())

    def is_pinned(self) -> bool:
        return self.storage.is_pinned()

    # Dtypes. These come last, since they hide the builtins from annotations below them.

    def dtype(self) -> torch.dtype:
        value = self.storage._value
        return torch.float32 if value is None else value.dtype

    def is_floating_point(self) -> bool:
        value = self.storage._value
        return value is None or value.is_floating_point()

    def type(self, dtype: torch.dtype, non_blocking: bool = False) -> "SparseTensor":
        """A matrix without values stays so."""
        if not self.has_value() or dtype == self.dtype():
            return self
        return self.from_storage(self.storage.type(dtype, non_blocking))

    def type_as(self, tensor: Tensor, non_blocking: bool = False) -> "SparseTensor":
        return self.type(tensor.dtype, non_blocking)

    def bfloat16(self) -> "SparseTensor":
        return self.type(torch.bfloat16, False)

    def half(self) -> "SparseTensor":
        return self.type(torch.float16, False)

    def float(self) -> "SparseTensor":
        return self.type(torch.float32, False)

    def double(self) -> "SparseTensor":
        return self.type(torch.float64, False)

    def bool(self) -> "SparseTensor":
        return self.type(torch.bool, False)

    def byte(self) -> "SparseTensor":
        return self.type(torch.uint8, False)

    def char(self) -> "SparseTensor":
        return self.type(torch.int8, False)

    def short(self) -> "SparseTensor":
        return self.type(torch.int16, False)

    def int(self) -> "SparseTensor":
        return self.type(torch.int32, False)

    def long(self) -> "SparseTensor":
        return self.type(torch.int64, False)
