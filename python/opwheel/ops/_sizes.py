"""Sizes that may be given once for both axes."""

from typing import Iterable, List, Tuple, Union, cast

import torch

Size = Union[int, Tuple[int, int], List[int]]


def as_pair(op: str, name: str, size: Size) -> Tuple[int, int]:
    if not torch.jit.is_scripting():
        # NumPy's integers are no ints, and while tracing a size is a tensor.
        is_pair = isinstance(size, Iterable) and getattr(size, "ndim", 1) > 0
        sizes = list(cast(Iterable[int], size)) if is_pair else [cast(int, size)] * 2
    elif isinstance(size, int):
        sizes = [size, size]
    elif isinstance(size, list):
        sizes = size
    else:
        sizes = [size[0], size[1]]
    if len(sizes) != 2:
        raise ValueError(f"opwheel::{op}: {name} must be one or two ints, but is {sizes}")
    return sizes[0], sizes[1]
