"""Sorting integers."""

from typing import Optional, Tuple

import torch
from torch import Tensor


def index_sort(inputs: Tensor, max_value: Optional[int] = None) -> Tuple[Tensor, Tensor]:
    """Sort a vector of integers, of either sign. Equal ones keep their order.

    Args:
        inputs: [N].
        max_value: Changes nothing, since the op finds the range itself.

    Returns:
        The sorted values, and the position in `inputs` of each.
    """
    return torch.ops.opwheel.index_sort(inputs)
