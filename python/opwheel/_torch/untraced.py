"""Keeps torch.compile out of our Python kernels.

After a graph break an op runs eagerly, and dynamo would take its kernel for more of the model.
"""

from __future__ import annotations

from typing import Any, Callable, TypeVar

import torch

Kernel = TypeVar("Kernel", bound=Callable[..., Any])


def untraced(kernel: Kernel) -> Kernel:
    """torch.compiler.disable would do, but that it imports dynamo and slows each call."""
    frames: Any = getattr(getattr(torch._C, "_dynamo", None), "eval_frame", None)
    if hasattr(frames, "set_code_exec_strategy"):
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(kernel.__code__, frames._FrameExecStrategy(skip, skip))
    return kernel
