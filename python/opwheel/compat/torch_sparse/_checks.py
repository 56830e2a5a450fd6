"""Checks of arguments. `function` is the public name that an error speaks of."""

from typing import Optional

import torch
from torch import Tensor

from opwheel._base.errors import BadInputError
from opwheel._torch.compiling import as_size, is_recorded


class SparseInputError(BadInputError, AssertionError, IndexError):
    """It is each of the types that upstream raises for bad input."""


def as_vector(function: str, name: str, index: Tensor, length: Optional[int] = None) -> Tensor:
    """`index` as a contiguous vector of int64."""
    if index.dim() != 1 or (length is not None and index.size(0) != length):
        wanted = "one dimension" if length is None else f"the shape [{length}]"
        raise SparseInputError(f"{function}: {name} must have {wanted}, but is {list(index.shape)}")
    if index.dtype != torch.int64:
        if index.dtype != torch.int32:
            raise SparseInputError(f"{function}: {name} must be int64, but is {index.dtype}")
        index = index.long()
    # TorchScript skips only a branch with this test alone.
    if not torch.jit.is_scripting():  # noqa: SIM102
        if type(index) is not Tensor:
            # PyTorch Geometric's Index fails in some arithmetic, and its view is a plain tensor.
            index = index.view(-1)
    return index.contiguous()


def checked_pair(function: str, name: str, index: Tensor) -> Tensor:
    """Eager code may also pass (row, col)."""
    if not isinstance(index, Tensor):
        index = torch.stack(list(index))
    if index.dim() != 2 or index.size(0) != 2:
        raise SparseInputError(
            f"{function}: {name} must have the shape [2, E], but is {list(index.shape)}"
        )
    return index


def check_device(function: str, name: str, tensor: Tensor, col: Tensor) -> None:
    if tensor.device != col.device:
        raise SparseInputError(
            f"{function}: {name} is on {tensor.device}, but the matrix is on {col.device}"
        )


def as_values(function: str, value: Tensor, col: Tensor) -> Tensor:
    if value.dim() == 0 or value.size(0) != col.size(0):
        raise SparseInputError(
            f"{function}: value must have a row for each of the {col.size(0)} entries, "
            f"but has the shape {list(value.shape)}"
        )
    check_device(function, "value", value, col)
    return value.contiguous()


def checked_size(function: str, size: int) -> int:
    if size < 0:
        raise SparseInputError(f"{function}: a size must not be negative, but is {size}")
    # It may be a tensor or a NumPy integer. A graph follows it only as it is.
    return size if isinstance(size, int) or is_recorded() else int(size)


def extent(function: str, name: str, index: Tensor, size: Optional[int], trusted: bool) -> int:
    """The size of the dimension that `index` points into: `size`, or else the least that does."""
    if size is not None:
        size = checked_size(function, size)
        if trusted:
            return size
    if index.numel() == 0:
        return 0 if size is None else size
    ends = torch.aminmax(index)
    lowest, highest = int(ends[0]), int(ends[1])
    if lowest < 0:
        raise SparseInputError(f"{function}: {name} must not be negative, but holds {lowest}")
    if size is None:
        return as_size(ends[1]) + 1
    if highest >= size:
        raise SparseInputError(f"{function}: {name} holds {highest}, but the size is {size}")
    return size


def check_pointers(function: str, rowptr: Tensor, entries: int) -> None:
    first, last = int(rowptr[0]), int(rowptr[-1])
    if first != 0 or last != entries:
        raise SparseInputError(
            f"{function}: rowptr must run from 0 to {entries}, but runs from {first} to {last}"
        )
    check_rising(function, "rowptr", rowptr)


def check_rising(function: str, name: str, index: Tensor) -> None:
    falls = index[1:] < index[:-1]
    if bool(falls.any()):
        at = int(falls.nonzero()[0])
        raise SparseInputError(
            f"{function}: {name} must be sorted, but falls from {int(index[at])} "
            f"to {int(index[at + 1])} at position {at + 1}"
        )


def as_dim(function: str, dim: int, dims: int) -> int:
    if dim < -dims or dim >= dims:
        raise SparseInputError(f"{function}: dim must be in [{-dims}, {dims - 1}], but is {dim}")
    return dim + dims if dim < 0 else dim


def as_picks(function: str, name: str, index: Tensor, size: int, device: torch.device) -> Tensor:
    """Positions below `size`, of which negative ones count from the end."""
    index = as_vector(function, name, index)
    if index.numel() > 0:
        ends = torch.aminmax(index)
        lowest, highest = int(ends[0]), int(ends[1])
        if lowest < -size or highest >= size:
            bad = highest if highest >= size else lowest
            raise SparseInputError(f"{function}: {name} holds {bad}, but the size is {size}")
        if lowest < 0 or torch.jit.is_tracing():
            index = torch.where(index < 0, index + size, index)
    return index.to(device)


def as_mask(function: str, mask: Tensor, size: int, device: torch.device) -> Tensor:
    if mask.dtype != torch.bool and mask.dtype != torch.uint8:
        raise SparseInputError(f"{function}: mask must be bool, but is {mask.dtype}")
    if mask.dim() != 1 or mask.size(0) != size:
        raise SparseInputError(
            f"{function}: mask must have the shape [{size}], but is {list(mask.shape)}"
        )
    return mask.to(device, torch.bool)
