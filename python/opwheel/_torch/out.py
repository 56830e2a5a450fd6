"""`out=`, for opwheel.ops and the Python aliases. Our ops themselves never mutate.

csrc/ops/out.cpp is the twin of this.
"""

from typing import Optional, Tuple

import torch
from torch import Tensor

from .compiling import is_plain_eager, is_recorded

# For each op that accumulates, the `reduce`, `sorted` and `overwrites` of opwheel::_updates.
_ACCUMULATIONS = {
    "scatter_sum": (0, False, False),
    "scatter_mean": (2, False, False),
    "scatter_mul": (3, False, False),
    "scatter_min": (4, False, False),
    "scatter_max": (5, False, False),
    "segment_sum_coo": (0, True, False),
    "segment_mean_coo": (1, True, False),
    "_segment_mean_coo": (1, True, True),
    "segment_min_coo": (4, True, False),
    "segment_max_coo": (5, True, False),
}
# Below this ratio, a copy of `out` costs less than finding what changes.
_OUT_PER_SRC, _SMALLEST_OUT = 8, 4096


def _check_no_overlap(op: str, out: Tensor) -> None:
    """There is none if each stride steps past all that the smaller ones reach."""
    if out.is_contiguous():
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
    """A recorded call leaves the overlap to `store`."""
    for dim in range(out.dim()):
        # The stride first: a compiler knows it even where the size depends on values.
        if out.stride(dim) == 0 and out.size(dim) > 1 and out.numel() > 0:
            raise RuntimeError(
                f"opwheel::{op}: out is expanded along dimension {dim}, so it cannot be written to"
            )
    # TorchScript skips only a branch with this test alone.
    if not torch.jit.is_scripting():  # noqa: SIM102
        if not _is_replayed(out):
            _check_no_overlap(op, out)


def _is_replayed(out: Tensor) -> bool:
    """Whether the call may later run without Python, on an `out` of other strides."""
    if not torch.jit.is_scripting():
        return is_recorded() or type(out) not in (Tensor, torch.nn.Parameter)
    else:
        return True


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
    if _is_replayed(out):
        result = torch.ops.opwheel._checked_for_out(result, out)
    return out.copy_(result)


def accumulates(op: str) -> bool:
    return op in _ACCUMULATIONS


def find_updates(
    op: str, src: Tensor, index: Tensor, dim: int, out: Tensor
) -> Optional[Tuple[Tensor, Tensor]]:
    """Where `op` would change only a small part of `out`, the new values and their places.

    With None the op must run in full, and will say if an argument is bad. Not for scripts.
    """
    if not is_plain_eager() or _is_replayed(out) or not isinstance(src, Tensor):
        return None
    if out.numel() < max(_SMALLEST_OUT, _OUT_PER_SRC * src.numel()):
        return None
    if torch.is_grad_enabled() and (src.requires_grad or out.requires_grad):
        return None
    reduce, is_coo, overwrites = _ACCUMULATIONS[op]
    try:
        check_writable(op, out)
        dim = index.dim() - 1 if is_coo else dim
        if is_coo and dim < 0:
            return None
        return torch.ops.opwheel._updates(src, index, dim, out, reduce, is_coo, overwrites)
    except RuntimeError:
        return None


def try_to_update(op: str, src: Tensor, index: Tensor, dim: int, out: Tensor) -> bool:
    """Writes what `find_updates` finds. A segment op ignores `dim`."""
    if not torch.jit.is_scripting():
        updates = find_updates(op, src, index, dim, out)
        if updates is not None:
            values, places = updates
            out.scatter_(index.dim() - 1 if op.endswith("_coo") else dim, places, values)
        return updates is not None
    else:
        return False
