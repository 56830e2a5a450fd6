"""Joins matrices."""

# ruff: noqa: F811

from typing import Dict, List, Tuple, Union

import torch
from torch import Tensor

from ._checks import SparseInputError, as_dim
from ._overload import overload
from ._parts import all_values
from .tensor import SparseTensor


def _starts(sizes: List[int]) -> List[int]:
    """And then the total."""
    starts = [0]
    for size in sizes:
        starts.append(starts[-1] + size)
    return starts


def _shifted(parts: List[Tensor], shifts: List[int]) -> Tensor:
    """Part i plus `shifts[i]`, end to end. `shifts` is a result of `_starts`."""
    out, lengths = torch.cat(parts), [part.size(0) for part in parts]
    if out.size(0) > 256 * len(parts) or torch.jit.is_tracing():
        starts = _starts(lengths)
        for i in range(1, len(parts)):
            out.narrow(0, starts[i], lengths[i]).add_(shifts[i])
        return out
    # A batch of small graphs is quicker without a call for each.
    table = torch.tensor([shifts[:-1], lengths], device=out.device)
    return out.add_(table[0].repeat_interleave(table[1], output_size=out.size(0)))


def _join(tensors: List[SparseTensor], down: bool, across: bool) -> SparseTensor:
    """Each matrix lies below the last, to its right, or both. What all have cached is kept."""
    if len(tensors) == 0:
        raise SparseInputError("cat: tensors must not be empty")
    heights, widths = [x.sparse_size(0) for x in tensors], [x.sparse_size(1) for x in tensors]
    tops, lefts, firsts = _starts(heights), _starts(widths), _starts([x.nnz() for x in tensors])
    if not down or not all([x.storage.has_rowptr() for x in tensors]):  # noqa: C419
        for each in tensors:
            each.storage.row()
    names = ["row", "col"]
    names += ["rowptr", "rowcount"] if down else names[:0]
    names += ["colptr", "colcount"] if across else names[:0]
    names += ["csr2csc", "csc2csr"] if down and across else names[:0]

    given = [x.storage._tensors() for x in tensors]
    joined: Dict[str, Tensor] = {}
    for name in names:
        if not all([name in each for each in given]):  # noqa: C419
            continue
        parts = [each[name] for each in given]
        if name == "row" and down:
            joined[name] = _shifted(parts, tops)
        elif name == "col" and across:
            joined[name] = _shifted(parts, lefts)
        elif name in ("rowptr", "colptr"):
            joined[name] = torch.cat([parts[0][:1], _shifted([part[1:] for part in parts], firsts)])
        elif name in ("csr2csc", "csc2csr"):
            joined[name] = _shifted(parts, firsts)
        else:
            joined[name] = torch.cat(parts)

    sizes = tops[-1] if down else max(heights), lefts[-1] if across else max(widths)
    storage = tensors[0].storage._of(joined, sizes).set_value_(all_values(tensors), "coo")
    return tensors[0].from_storage(storage if down else storage._sort_())


def cat_first(tensors: List[SparseTensor]) -> SparseTensor:
    return _join(tensors, True, False)


def cat_second(tensors: List[SparseTensor]) -> SparseTensor:
    return _join(tensors, False, True)


def cat_diag(tensors: List[SparseTensor]) -> SparseTensor:
    return _join(tensors, True, True)


def _cat_along(tensors: List[SparseTensor], dim: int) -> SparseTensor:
    dim = as_dim("cat", dim, tensors[0].dim()) if len(tensors) > 0 else 0
    if dim < 2:
        return _join(tensors, dim == 0, dim == 1)
    row, col, _ = tensors[0].coo()
    for i, each in enumerate(tensors):
        if not torch.equal(each.storage.row(), row) or not torch.equal(each.storage.col(), col):
            raise SparseInputError(
                f"cat: along dim {dim}, tensors[{i}] must have the first's entries"
            )
    return tensors[0].set_value(torch.cat([x._values(None) for x in tensors], dim - 1), "coo")


@overload
def cat(tensors: List[SparseTensor], dim: int) -> SparseTensor:
    pass


@overload
def cat(tensors: List[SparseTensor], dim: Tuple[int, int]) -> SparseTensor:
    pass


@overload
def cat(tensors: List[SparseTensor], dim: List[int]) -> SparseTensor:
    pass


def cat(tensors: List[SparseTensor], dim: Union[int, Tuple[int, int], List[int]]) -> SparseTensor:
    """Join along `dim`, or along the diagonal for (0, 1). The other sparse size is the greatest."""
    if isinstance(dim, int):
        return _cat_along(tensors, dim)
    else:
        if sorted(list(dim)) != [0, 1]:  # noqa: C414
            raise SparseInputError(f"cat: dim must be a number or (0, 1), but is {dim}")
        return cat_diag(tensors)
