"""One row of the benchmark."""

from __future__ import annotations

import multiprocessing
from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Callable

import torch
from torch import Tensor

from opwheel import ops

Call = Callable[[], Any]

FEWEST_ROUNDS = 5


@dataclass
class Workload:
    name: str
    # A partial or a Backward, so that its inputs can be found and measured.
    ours: Call
    peers: Mapping[str, Call]
    # For sums of many terms, whose order differs.
    tolerance: float = 1e-5
    # Turns a result into what must agree, where the order is free or the result is random.
    essence: Callable[[Any], Any] = lambda result: result
    # The ratio to reach, for a headline workload. All others must reach 1.
    goal: float | None = None
    # It does little but move its inputs and outputs, and they outgrow the cache.
    is_memory_bound: bool = False
    # In a table of ratios alone, where it stands in the row of its name.
    column: str = ""
    fewest_rounds: int = FEWEST_ROUNDS
    # Of their own, beside torch's.
    peers_have_threads: bool = False


def pair_distances(points: Tensor, pairs: Tensor) -> Tensor:
    """The essence of a knn, in which rounding may order near ties differently."""
    return (points[pairs[0]] - points[pairs[1]]).norm(dim=1)


class Backward:
    """Runs the forward pass now, so that a call is the backward pass alone."""

    def __init__(self, forward: Callable[..., Tensor], *wrt: Tensor) -> None:
        self._forward = forward
        self._leaves = [each.detach().requires_grad_() for each in wrt]
        self._result = result = forward(*self._leaves)
        generator = torch.Generator(result.device).manual_seed(0)
        self._grad = torch.randn(result.shape, generator=generator, device=result.device)

    def __call__(self) -> tuple[Tensor, ...]:
        return torch.autograd.grad(self._result, self._leaves, self._grad, retain_graph=True)

    def inputs(self) -> list[Tensor]:
        """The result's gradient, and what the forward pass saves."""
        found = [self._grad]
        with torch.autograd.graph.saved_tensors_hooks(found.append, lambda _: self._grad):
            self._forward(*self._leaves)
        return found


def with_backward(
    name: str,
    ours: Callable[..., Tensor],
    peers: Mapping[str, Callable[..., Tensor]],
    *wrt: Tensor,
    tolerance: float = 1e-5,
    goals: tuple[float | None, float | None] = (None, None),
) -> Iterator[Workload]:
    """The functions take `wrt` as their arguments."""
    for row, timed, goal in zip((name, f"{name}: backward"), (partial, Backward), goals):
        calls = {peer: timed(function, *wrt) for peer, function in peers.items()}
        yield Workload(row, timed(ours, *wrt), calls, tolerance, goal=goal)


def beside(upstream: Any, op: str, name: str, *arguments: Any, **options: Any) -> Workload:
    """For an op that `upstream`, a module, has under the same name and signature."""
    peer = {upstream.__name__.partition(".")[0]: partial(getattr(upstream, op), *arguments)}
    return Workload(name, partial(getattr(ops, op), *arguments), peer, **options)


def _start_worker(threads: int, prepare: Call | None) -> None:
    torch.set_num_threads(threads)
    if prepare:
        prepare()


@contextmanager
def in_a_process(prepare: Call | None = None) -> Iterator[Callable[[Call], Any]]:
    """For a side whose `prepare` lasts as long as its process. Gives what makes a call there."""
    context, settings = multiprocessing.get_context("spawn"), (torch.get_num_threads(), prepare)
    with ProcessPoolExecutor(1, context, _start_worker, settings) as worker:
        yield lambda call: worker.submit(call).result()
