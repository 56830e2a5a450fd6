"""The entries of a sparse matrix, and what is cached about them."""

import warnings
from typing import Dict, List, Optional, Tuple

import torch
from torch import Tensor

from opwheel import ops

from ._checks import (
    SparseInputError,
    as_values,
    as_vector,
    check_device,
    check_pointers,
    checked_size,
    extent,
)
from ._entries import fits_int64, inverse, keys_of, merged, pick, pointers, rises, sorted_keys

layouts = ["coo", "csr", "csc"]


def get_layout(layout: Optional[str] = None) -> str:
    """`layout`, checked. None stands for "coo", with a warning."""
    if layout is None:
        warnings.warn("torch_sparse: no `layout` was given, so 'coo' is assumed.", stacklevel=2)
        return "coo"
    if layout not in ("coo", "csr", "csc"):
        raise SparseInputError(f"torch_sparse: layout must be coo, csr or csc, but is '{layout}'")
    return layout


def _part(name: str, index: Optional[Tensor], length: int, col: Tensor) -> Optional[Tensor]:
    if index is None:
        return None
    check_device("SparseTensor", name, index, col)
    return as_vector("SparseTensor", name, index, length)


def _resized(index: Optional[Tensor], length: int, filler: int) -> Optional[Tensor]:
    if index is None:
        return None
    return torch.cat([index[:length], index.new_full([max(length - index.size(0), 0)], filler)])


class SparseStorage:
    """Entries in the order of their rows. All but `col` and `value` is computed at first use.

    Args:
        row: [E]. It or `rowptr` is required.
        rowptr: [M + 1].
        col: [E].
        value: [E, ...], or None for a pattern, whose entries count as 1.
        sparse_sizes: (M, N). One that is None is the least that holds the entries.
        rowcount: [M], the entries in each row.
        colptr: [N + 1].
        colcount: [N].
        csr2csc: [E]; `value[csr2csc]` is in the order of the columns.
        csc2csr: [E], its inverse.
        is_sorted: The entries are in the order of their rows already, and stay as they lie.
        trust_data: Do not read the indices to check them against the sizes.
    """

    # Pickles and model files hold the attributes' names. Within a class, TorchScript knows no
    # defaults of that class's methods.
    def __init__(
        self,
        row: Optional[Tensor] = None,
        rowptr: Optional[Tensor] = None,
        col: Optional[Tensor] = None,
        value: Optional[Tensor] = None,
        sparse_sizes: Optional[Tuple[Optional[int], Optional[int]]] = None,
        rowcount: Optional[Tensor] = None,
        colptr: Optional[Tensor] = None,
        colcount: Optional[Tensor] = None,
        csr2csc: Optional[Tensor] = None,
        csc2csr: Optional[Tensor] = None,
        is_sorted: bool = False,
        trust_data: bool = False,
    ) -> None:
        if col is None or (row is None and rowptr is None):
            raise SparseInputError("SparseTensor: col is required, and so is row or rowptr")
        col = as_vector("SparseTensor", "col", col)
        entries = col.size(0)
        height = None if sparse_sizes is None else sparse_sizes[0]
        width = None if sparse_sizes is None else sparse_sizes[1]
        if height is None and rowptr is not None:
            height = max(rowptr.numel() - 1, 0)
        row = _part("row", row, entries, col)
        rows = extent("SparseTensor", "row", col[:0] if row is None else row, height, trust_data)
        columns = extent("SparseTensor", "col", col, width, trust_data)

        self._row: Optional[Tensor] = row
        self._rowptr: Optional[Tensor] = _part("rowptr", rowptr, rows + 1, col)
        self._col: Tensor = col
        self._value: Optional[Tensor] = (
            None if value is None else as_values("SparseTensor", value, col)
        )
        self._sparse_sizes: Tuple[int, int] = (rows, columns)
        self._rowcount: Optional[Tensor] = _part("rowcount", rowcount, rows, col)
        self._colptr: Optional[Tensor] = _part("colptr", colptr, columns + 1, col)
        self._colcount: Optional[Tensor] = _part("colcount", colcount, columns, col)
        self._csr2csc: Optional[Tensor] = _part("csr2csc", csr2csc, entries, col)
        self._csc2csr: Optional[Tensor] = _part("csc2csr", csc2csr, entries, col)

        if rowptr is not None and not trust_data:
            check_pointers("SparseTensor", rowptr, entries)
        if not is_sorted:
            self._sort_()
        if rowptr is not None and row is not None and not trust_data:
            wrong = (ops.ind2ptr(self.row(), rows) != rowptr).nonzero()
            if wrong.numel() > 0:
                raise SparseInputError(
                    f"SparseTensor: rowptr does not fit row at position {int(wrong[0])}"
                )

    def _sort_(self) -> "SparseStorage":
        order = sorted_keys(*keys_of(self.row(), self._col, self._sparse_sizes))[1]
        if order is not None:
            self._row = self.row().index_select(0, order)
            self._col = self._col.index_select(0, order)
            self._value = pick(self._value, order)
            self._csr2csc = None
            self._csc2csr = None
        return self

    def _tensors(self) -> Dict[str, Tensor]:
        """Those that are there, by the names of their arguments."""
        every: List[Tuple[str, Optional[Tensor]]] = [
            ("row", self._row),
            ("rowptr", self._rowptr),
            ("value", self._value),
            ("rowcount", self._rowcount),
            ("colptr", self._colptr),
            ("colcount", self._colcount),
            ("csr2csc", self._csr2csc),
            ("csc2csr", self._csc2csr),
        ]
        found = {"col": self._col}
        for name, tensor in every:
            if tensor is not None:
                found[name] = tensor
        return found

    def _of(self, tensors: Dict[str, Tensor], sizes: Tuple[int, int]) -> "SparseStorage":
        """The inverse of `_tensors`."""
        return SparseStorage(
            tensors.get("row"),
            tensors.get("rowptr"),
            tensors["col"],
            tensors.get("value"),
            sizes,
            tensors.get("rowcount"),
            tensors.get("colptr"),
            tensors.get("colcount"),
            tensors.get("csr2csc"),
            tensors.get("csc2csr"),
            True,
            True,
        )

    @classmethod
    def empty(cls) -> "SparseStorage":
        none = torch.zeros(0, dtype=torch.int64)
        return SparseStorage(none, None, none, None, None, None, None, None, None, None, True, True)

    def has_row(self) -> bool:
        return self._row is not None

    def has_rowptr(self) -> bool:
        return self._rowptr is not None

    def has_value(self) -> bool:
        return self._value is not None

    def has_rowcount(self) -> bool:
        return self._rowcount is not None

    def has_colptr(self) -> bool:
        return self._colptr is not None

    def has_colcount(self) -> bool:
        return self._colcount is not None

    def has_csr2csc(self) -> bool:
        return self._csr2csc is not None

    def has_csc2csr(self) -> bool:
        return self._csc2csr is not None

    # TorchScript narrows the type of a local name, but not that of an attribute.
    def row(self) -> Tensor:
        found, rowptr = self._row, self._rowptr
        if found is None:
            assert rowptr is not None
            found = ops.ptr2ind(rowptr, self._col.size(0))
            self._row = found
        return found

    def rowptr(self) -> Tensor:
        found = self._rowptr
        if found is None:
            found = ops.ind2ptr(self.row(), self._sparse_sizes[0])
            self._rowptr = found
        return found

    def col(self) -> Tensor:
        return self._col

    def value(self) -> Optional[Tensor]:
        return self._value

    def rowcount(self) -> Tensor:
        found = self._rowcount
        if found is None:
            found = self.rowptr().diff()
            self._rowcount = found
        return found

    def colptr(self) -> Tensor:
        found = self._colptr
        if found is None:
            found = pointers(self._count_columns())
            self._colptr = found
        return found

    def colcount(self) -> Tensor:
        found = self._count_columns()
        self._colcount = found
        return found

    def _count_columns(self) -> Tensor:
        found, colptr, col = self._colcount, self._colptr, self._col
        if found is not None:
            return found
        if colptr is not None:
            return colptr.diff()
        ones = col.new_ones(1).expand(col.size(0))
        return col.new_zeros(self._sparse_sizes[1]).scatter_add_(0, col, ones)

    def csr2csc(self) -> Tensor:
        found, back = self._csr2csc, self._csc2csr
        if found is None:
            # The rows are in order, so a stable sort needs only the columns.
            columns = self._sparse_sizes[1]
            found = ops.index_sort(self._col, columns)[1] if back is None else inverse(back)
            self._csr2csc = found
        return found

    def csc2csr(self) -> Tensor:
        found = self._csc2csr
        if found is None:
            found = inverse(self.csr2csc())
            self._csc2csr = found
        return found

    def fill_cache_(self) -> "SparseStorage":
        self.row()
        self.rowcount()
        self.colcount()
        self.colptr()
        self.csr2csc()
        self.csc2csr()
        return self

    def clear_cache_(self) -> "SparseStorage":
        """Forget all that `cached_keys` lists."""
        self._rowcount, self._colptr, self._colcount = None, None, None
        self._csr2csc, self._csc2csr = None, None
        return self

    def cached_keys(self) -> List[str]:
        keys: List[str] = []
        for name in self._tensors():
            if name not in ("row", "rowptr", "col", "value"):
                keys.append(name)
        return keys

    def num_cached_keys(self) -> int:
        return len(self.cached_keys())

    def set_value_(self, value: Optional[Tensor], layout: Optional[str] = None) -> "SparseStorage":
        """With the layout "csc", `value` is in the order of the columns."""
        if value is not None:
            value = as_values("set_value", value, self._col)
            if get_layout(layout) == "csc":
                value = value.index_select(0, self.csc2csr())
        self._value = value
        return self

    def set_value(self, value: Optional[Tensor], layout: Optional[str] = None) -> "SparseStorage":
        if value is not None and layout is not None and layout == "csc":
            self.csc2csr()  # so that this one keeps it too
        return self.copy().set_value_(value, layout)

    def sparse_sizes(self) -> Tuple[int, int]:
        return self._sparse_sizes

    def sparse_size(self, dim: int) -> int:
        return self._sparse_sizes[dim]

    def sparse_resize(self, sparse_sizes: Tuple[int, int]) -> "SparseStorage":
        """Add or take away empty rows and columns at the end."""
        height, width = sparse_sizes
        rows, columns = checked_size("sparse_resize", height), checked_size("sparse_resize", width)
        if rows < self._sparse_sizes[0]:
            extent("sparse_resize", "row", self.row(), rows, False)
        if columns < self._sparse_sizes[1]:
            extent("sparse_resize", "col", self._col, columns, False)
        out = self.copy()
        out._sparse_sizes = (rows, columns)
        out._rowptr = _resized(self._rowptr, rows + 1, self._col.size(0))
        out._colptr = _resized(self._colptr, columns + 1, self._col.size(0))
        out._rowcount = _resized(self._rowcount, rows, 0)
        out._colcount = _resized(self._colcount, columns, 0)
        return out

    def sparse_reshape(self, num_rows: int, num_cols: int) -> "SparseStorage":
        """As `Tensor.reshape`; one of the sizes may be -1."""
        height, width = self._sparse_sizes
        places = height * width
        rows = places // num_cols if num_rows == -1 and num_cols > 0 else num_rows
        columns = places // num_rows if num_cols == -1 and num_rows > 0 else num_cols
        if not fits_int64((height, width)):
            raise SparseInputError(f"sparse_reshape: {height} * {width} places overflow int64")
        if min(rows, columns) < 0 or not fits_int64((rows, columns)) or rows * columns != places:
            raise SparseInputError(
                f"sparse_reshape: num_rows and num_cols are {num_rows} and {num_cols}, "
                f"which do not fit a matrix of {height} by {width}"
            )
        # Unsorted columns would become unsorted rows.
        keys, order = sorted_keys(*keys_of(self.row(), self._col, self._sparse_sizes))
        row = torch.div(keys, max(columns, 1), rounding_mode="floor")
        out = self._of({"row": row, "col": keys - row * columns}, (rows, columns))
        return out.set_value_(pick(self._value, order), "coo")

    def _transposed(self) -> "SparseStorage":
        order = self.csr2csc()
        places = {"row": self._col.index_select(0, order), "col": self.row().index_select(0, order)}
        out = self._of(places, (self._sparse_sizes[1], self._sparse_sizes[0]))
        out._value = pick(self._value, order)
        out._rowptr, out._colptr = self._colptr, self._rowptr
        out._rowcount, out._colcount = self._colcount, self._rowcount
        out._csr2csc, out._csc2csr = self._csc2csr, order
        return out

    def is_coalesced(self) -> bool:
        """Whether the entries are sorted by row and column, with no place twice."""
        return rises(keys_of(self.row(), self._col, self._sparse_sizes)[0])

    def coalesce(self, reduce: str = "add") -> "SparseStorage":
        """Merge the entries of each place, by "add" (or "sum"), "mean", "min" or "max"."""
        row, col = self.row(), self._col
        kept, value = merged(row, col, self._value, self._sparse_sizes, reduce)
        if kept is None:
            return self
        places = {"row": row.index_select(0, kept), "col": col.index_select(0, kept)}
        return self._of(places, self._sparse_sizes).set_value_(value, "coo")

    def copy(self) -> "SparseStorage":
        """One that shares the tensors."""
        # `row` only fills the argument, until `_share_` replaces it.
        return self._of({"col": self._col, "row": self._col}, self._sparse_sizes)._share_(self)

    def _share_(self, other: "SparseStorage") -> "SparseStorage":
        """Take all of `other` but `col` and the sizes, without checking it again."""
        self._row, self._rowptr, self._value = other._row, other._rowptr, other._value
        self._rowcount, self._colptr = other._rowcount, other._colptr
        self._colcount = other._colcount
        self._csr2csc, self._csc2csr = other._csr2csc, other._csc2csr
        return self

    def clone(self) -> "SparseStorage":
        return self._of({k: v.clone() for k, v in self._tensors().items()}, self._sparse_sizes)

    def type(self, dtype: torch.dtype, non_blocking: bool = False) -> "SparseStorage":
        value = self._value
        if value is None or value.dtype == dtype:
            return self
        return self.set_value(value.to(dtype, non_blocking), "coo")

    def type_as(self, tensor: Tensor, non_blocking: bool = False) -> "SparseStorage":
        return self.type(tensor.dtype, non_blocking)

    def to_device(self, device: torch.device, non_blocking: bool = False) -> "SparseStorage":
        if device == self._col.device:
            return self
        moved = {k: v.to(device, non_blocking=non_blocking) for k, v in self._tensors().items()}
        return self._of(moved, self._sparse_sizes)

    def device_as(self, tensor: Tensor, non_blocking: bool = False) -> "SparseStorage":
        return self.to_device(tensor.device, non_blocking)

    def cuda(self) -> "SparseStorage":
        return self.device_as(self._col[:0].cuda(), False)

    def pin_memory(self) -> "SparseStorage":
        return self._of({k: v.pin_memory() for k, v in self._tensors().items()}, self._sparse_sizes)

    def is_pinned(self) -> bool:
        # TorchScript's all() takes only a list.
        return all([each.is_pinned() for each in self._tensors().values()])  # noqa: C419

    @torch.jit.unused
    def share_memory_(self) -> "SparseStorage":
        for each in self._tensors().values():
            each.share_memory_()
        return self

    @torch.jit.unused
    def is_shared(self) -> bool:
        return all([each.is_shared() for each in self._tensors().values()])  # noqa: C419
