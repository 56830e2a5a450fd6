"""The dtype that the Python parts of ops compute in."""

import torch
from torch import Tensor


def as_wide_float(values: Tensor) -> Tensor:
    """float64 stays as it is, and all else becomes float32."""
    return values if values.dtype == torch.float64 else values.float()
