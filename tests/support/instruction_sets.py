"""The sets of kernels that this CPU can run."""

import functools

from opwheel._torch.loader import load_ops

ALL = ["baseline", "avx2", "avx512"]


@functools.cache
def usable_instruction_sets():
    """Up to the one that was in use when this was first asked."""
    return ALL[: ALL.index(load_ops().native.cpu()) + 1]
