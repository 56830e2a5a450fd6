"""PyTorch Geometric sends every sort here, whatever its device and dtype."""

from typing import Optional, Tuple

import torch
from torch import Tensor

from opwheel import ops


def index_sort(inputs: Tensor, max_value: Optional[int] = None) -> Tuple[Tensor, Tensor]:
    """The sorted values, and where each was. Equal ones keep their order."""
    is_index = inputs.dtype in [torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8]
    if is_index and inputs.device.type == "cpu":
        return ops.index_sort(inputs, max_value)
    return torch.sort(inputs, stable=True)
