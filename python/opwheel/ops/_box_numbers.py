"""Arithmetic on the coordinates of boxes that loses nothing to their dtype."""

from typing import Tuple

import torch
from torch import Tensor

from .._torch.compiling import is_in_torch_func, is_recorded


def can_read(values: Tensor) -> bool:
    """Whether a call may choose its path by these values."""
    if not torch.jit.is_scripting():
        is_plain = type(values) is Tensor and not values.is_meta
        return not is_recorded() and not is_in_torch_func() and is_plain
    else:
        return False


def as_exact_float(boxes: Tensor) -> Tensor:
    """In a float that holds the sum of two coordinates, but for the last digits of an int64."""
    # The ONNX exporter cannot take `in` from a script.
    dtype = boxes.dtype
    is_wide = dtype == torch.float64 or dtype == torch.int64 or dtype == torch.int32
    return boxes.double() if is_wide else boxes.float()


def narrowed_like(boxes: Tensor, result: Tensor) -> Tensor:
    """In the dtype of `boxes`, which a 16-bit model needs, unless that is seen to overflow."""
    narrow = result.to(boxes.dtype)
    # TorchScript skips only a branch with this test alone.
    if not torch.jit.is_scripting():
        may_overflow = boxes.dtype == torch.float16 and can_read(boxes)
        if may_overflow and bool((narrow.isinf() & result.isfinite()).any()):
            return result
    return narrow


def as_wider_integer(boxes: Tensor) -> Tensor:
    if boxes.dtype == torch.int64 or boxes.dtype == torch.int32:
        return boxes.long()
    return boxes.int() if boxes.dtype == torch.int16 else boxes.short()


def in_two_parts(values: Tensor) -> Tuple[Tensor, Tensor]:
    """Two float64 whose sum is exact, and of which the second is small."""
    nearest = values.double()
    if values.dtype != torch.int64:
        return nearest, torch.zeros_like(nearest)
    # 2**63 is no int64. The bound is a float32, as ONNX's constants are.
    nearest = nearest.clamp(max=2.0**63 - 2.0**39)
    return nearest, (values - nearest.long()).double()


def difference(first: Tensor, second: Tensor) -> Tensor:
    """In float64, and rounded only after the subtraction."""
    if first.dtype != torch.int64 and second.dtype != torch.int64:
        return first.double() - second.double()
    (near1, rest1), (near2, rest2) = in_two_parts(first), in_two_parts(second)
    return (near1 - near2) + (rest1 - rest2)


def halved_if_huge(boxes1: Tensor, boxes2: Tensor) -> Tuple[Tensor, Tensor]:
    """Floats of one dtype, in a unit in which the sum of two does not overflow."""
    sizes = torch.cat([boxes1.detach().flatten(), boxes2.detach().flatten()])
    unit = 1 + torch.isinf(sizes + sizes).any().to(sizes.dtype)
    return boxes1 / unit, boxes2 / unit


def unless_wrapped(op: str, result: Tensor, estimate: Tensor) -> Tensor:
    """Raises if an int64 has overflowed, since there is no wider integer to give."""
    has_wrapped = (result.double() - estimate).abs() > 2.0**20
    if torch.jit.is_scripting() or can_read(result):
        if bool(has_wrapped.any()):
            raise ValueError(
                f"opwheel::{op}: boxes give {float(estimate[has_wrapped][0])}, which does not fit "
                "int64; convert them to float64"
            )
        return result
    # A graph cannot raise, but this index is then out of range.
    return result + result.new_zeros([1]).index_select(0, has_wrapped.any().long().view(1))[0]
