"""What tests of sparse matrices run over."""

from typing import Any, Optional

import torch

reductions = ["sum", "add", "mean", "min", "max"]
grad_dtypes = [torch.float16, torch.float32, torch.float64, torch.bfloat16]
dtypes = [*grad_dtypes[:3], torch.int32, torch.int64, torch.bfloat16]
devices = [torch.device(name) for name in ["cpu", "cuda:0"][: 1 + torch.cuda.is_available()]]


def tensor(x: Any, dtype: torch.dtype, device: torch.device) -> Optional[torch.Tensor]:
    if x is None:
        return None
    return torch.tensor(x, dtype=dtype, device=device)
