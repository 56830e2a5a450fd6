"""The methods of SparseTensor that only Python may call."""

from collections.abc import Callable, Iterable
from typing import Any

import torch

from ._indexing import getitem
from ._scipy import from_scipy, to_scipy
from .add import add, add_
from .matmul import matmul, spmm, spspmm
from .mul import mul, mul_
from .tensor import SparseTensor, Unscripted


def to(self: SparseTensor, *args: Any, **kwargs: Any) -> SparseTensor:
    """As `Tensor.to`. A dtype applies to the values alone."""
    device, dtype, non_blocking, _ = torch._C._nn._parse_to(*args, **kwargs)
    out = self if dtype is None else self.type(dtype, non_blocking)
    return out if device is None else out.to_device(device, non_blocking)


def share_memory_(self: SparseTensor) -> SparseTensor:
    self.storage.share_memory_()
    return self


def is_shared(self: SparseTensor) -> bool:
    return self.storage.is_shared()


def _times(self: SparseTensor, other: Any) -> Any:
    return matmul(self, other)


def _describe(self: SparseTensor) -> str:
    named = zip(("row", "col", "val"), self.coo())
    lines = [f"{name}={x!r}".replace("\n", "\n" + " " * 6) for name, x in named if x is not None]
    lines.append(f"size={tuple(self.sizes())}, nnz={self.nnz()}, density={self.density():.2%}")
    head = f"{type(self).__name__}("
    return head + ",\n".join(lines).replace("\n", "\n" + " " * len(head)) + ")"


def attach(functions: Iterable[Callable[..., Any]]) -> None:
    """Each of `functions` becomes a method too, under its own name."""
    own = to, share_memory_, is_shared, to_scipy, spmm, spspmm
    methods: dict[str, Any] = {each.__name__: each for each in (*functions, *own)}
    methods.update(from_scipy=staticmethod(from_scipy), __getitem__=getitem, __repr__=_describe)
    methods.update(__add__=add, __radd__=add, __iadd__=add_, __matmul__=_times)
    methods.update(__mul__=mul, __rmul__=mul, __imul__=mul_)
    for name, method in methods.items():
        setattr(Unscripted, name, method)
