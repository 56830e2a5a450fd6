"""Random ops take their seed as a tensor, so that no compiler merges two calls."""

import torch
from torch import Tensor

# These take the randint of a trace for a constant.
_FOLDS_RANDINT = torch.__version__.startswith(("1.11.", "1.12."))


def new_seed() -> Tensor:
    """The same draw from torch's generator as new_seed in csrc/binding/binding.h."""
    # TorchScript skips only a branch with this test alone.
    if not torch.jit.is_scripting():  # noqa: SIM102
        if _FOLDS_RANDINT:
            return torch.empty((), dtype=torch.int64).random_(0x7FFFFFFFFFFFFFFF)
    # The older ONNX exporter misreads the form without a lower bound.
    return torch.randint(0, 0x7FFFFFFFFFFFFFFF, (), dtype=torch.int64, device="cpu")
