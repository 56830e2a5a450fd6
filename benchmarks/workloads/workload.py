"""One row of the benchmark."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Callable

import torch
from torch import Tensor

Call = Callable[[], Any]


@dataclass
class Workload:
    name: str
    ours: Call
    peers: dict[str, Call]
    # For sums of many terms, whose order differs.
    tolerance: float = 1e-5
    # Turns a result into what must agree, where the order is free or the result is random.
    essence: Callable[[Any], Any] = lambda result: result


def backward_of(forward: Callable[..., Tensor], *wrt: Tensor) -> Call:
    """Runs the forward pass now, so that only the backward pass is timed."""
    leaves = [each.detach().requires_grad_() for each in wrt]
    result = forward(*leaves)
    generator = torch.Generator(result.device).manual_seed(0)
    grad = torch.randn(result.shape, generator=generator, device=result.device)
    return lambda: torch.autograd.grad(result, leaves, grad, retain_graph=True)


def with_backward(
    name: str,
    ours: Callable[..., Tensor],
    peers: dict[str, Callable[..., Tensor]],
    *wrt: Tensor,
    tolerance: float = 1e-5,
) -> Iterator[Workload]:
    """The functions take `wrt` as their arguments."""
    for row, timed in (name, partial), ("its backward", backward_of):
        calls = {peer: timed(function, *wrt) for peer, function in peers.items()}
        yield Workload(row, timed(ours, *wrt), calls, tolerance)
