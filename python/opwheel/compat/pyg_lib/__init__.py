"""opwheel's stand-in for pyg-lib, less its custom classes and its Triton kernels."""

import torch

from opwheel.compat._geometric_layers import guard_layers as _guard_layers

from . import ops as ops
from . import partition as partition
from . import sampler as sampler
from .home import get_home_dir, set_home_dir

__version__ = "0.8.0"

__all__ = ["__version__", "cuda_version", "get_home_dir", "set_home_dir"]

_guard_layers()


def cuda_version() -> int:
    """That of opwheel's CUDA kernels, as in 12080, or -1 without any."""
    return torch.ops.opwheel.cuda_version()
