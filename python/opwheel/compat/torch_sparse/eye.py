"""The identity as a list of entries."""

from typing import Optional, Tuple

import torch
from torch import Tensor


def eye(
    m: int, dtype: Optional[torch.dtype] = None, device: Optional[torch.device] = None
) -> Tuple[Tensor, Tensor]:
    """The index and the values of the m by m identity."""
    return torch.arange(m, device=device).repeat(2, 1), torch.ones(m, dtype=dtype, device=device)
