"""`out=`, for opwheel.ops and the Python aliases. Our ops themselves never mutate."""

from typing import Optional

from torch import Tensor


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
    for dim in range(out.dim()):
        # The stride first: a compiler knows it even where the size depends on values.
        if out.stride(dim) == 0 and out.size(dim) > 1 and out.numel() > 0:
            raise RuntimeError(
                f"opwheel::{op}: out is expanded along dimension {dim}, so it cannot be written to"
            )
    return out.copy_(result)
