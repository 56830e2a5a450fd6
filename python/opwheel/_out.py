"""`out=`, for opwheel.ops and the Python aliases. Our ops themselves never mutate."""

from typing import Optional

import torch
from torch import Tensor

from ._compiling import is_recorded


def _check_no_overlap(op: str, out: Tensor) -> None:
    """There is none if each stride steps past all that the smaller ones reach."""
    if is_recorded() or out.is_contiguous():
        return
    for dim in range(out.dim()):
        reach = 0
        for other in range(out.dim()):
            if other != dim and out.stride(other) <= out.stride(dim):
                reach += (out.size(other) - 1) * out.stride(other)
        if out.size(dim) > 1 and reach >= out.stride(dim) and out.numel() > 0:
            raise RuntimeError(
                f"opwheel::{op}: out has the stride {out.stride(dim)} along dimension {dim}, "
                "so its elements may overlap"
            )


def check_writable(op: str, out: Tensor) -> None:
    for dim in range(out.dim()):
        # The stride first: a compiler knows it even where the size depends on values.
        if out.stride(dim) == 0 and out.size(dim) > 1 and out.numel() > 0:
            raise RuntimeError(
                f"opwheel::{op}: out is expanded along dimension {dim}, so it cannot be written to"
            )
    # In a script this would stay in the graph, where the ONNX exporter cannot take it.
    if not torch.jit.is_scripting():
        _check_no_overlap(op, out)


def store(op: str, result: Tensor, out: Optional[Tensor]) -> Tensor:
    """Copies `result` into `out` and returns that; without `out`, returns `result`."""
    if out is None:
        return result
    if out.device != result.device:
        raise RuntimeError(f"opwheel::{op}: out is on {out.device}, not on {result.device}")
    if out.dtype != result.dtype:
        raise RuntimeError(f"opwheel::{op}: out must be {result.dtype}, but is {out.dtype}")
    if out.shape != result.shape:
        raise RuntimeError(
            f"opwheel::{op}: out must have shape {list(result.shape)}, "
            f"but has shape {list(out.shape)}"
        )
    check_writable(op, out)
    return out.copy_(result)
