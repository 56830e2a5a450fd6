"""Random ops take their seed as a tensor, so that no compiler merges two calls."""

import torch
from torch import Tensor


def new_seed() -> Tensor:
    """The same draw from torch's generator as new_seed in csrc/binding/binding.h."""
    # The older ONNX exporter misreads the form without a lower bound.
    return torch.randint(0, 0x7FFFFFFFFFFFFFFF, (), dtype=torch.int64, device="cpu")
