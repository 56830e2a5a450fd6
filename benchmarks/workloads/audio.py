"""The audio ops, beside torchaudio's and SciPy's."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import scipy.signal
import torch
from torch import Tensor
from torchaudio import functional

from opwheel import ops

from .workload import Backward, Workload, beside


def _by_scipy(waveform: Tensor, a: Tensor, b: Tensor) -> Tensor:
    filtered = scipy.signal.lfilter(b.numpy(), a.numpy(), waveform.numpy())
    return torch.from_numpy(filtered).clamp_(-1, 1)


def _filters() -> Iterator[Workload]:
    for shape, order, goal in ((2, 960_000), 2, 4), ((64, 16_000), 2, None), ((2, 96_000), 8, None):
        b, a = (torch.tensor(each).float() for each in scipy.signal.butter(order, 0.3))
        arguments = torch.randn(shape) / 5, a, b
        name = f"lfilter, order {order} on {shape[0]} x {shape[1]:,} samples"
        row = beside(functional, "lfilter", name, *arguments, tolerance=1e-4, goal=goal)
        yield row
        if goal:
            if not a.is_cuda:
                scipy_peer = {"scipy": partial(_by_scipy, *arguments)}
                yield Workload(f"{name}, beside SciPy", row.ours, scipy_peer)
            peer = {"torchaudio": Backward(functional.lfilter, *arguments)}
            yield Workload(f"{name}: backward", Backward(ops.lfilter, *arguments), peer, 1e-2)
    # On a GPU torchaudio's is a loop in Python, which would take minutes and flatter the mean.
    if not a.is_cuda:
        name = "overdrive, 2 x 960,000 samples"
        yield beside(functional, "overdrive", name, torch.randn(2, 960_000) / 5)


def _alignments() -> Iterator[Workload]:
    for frames, classes, labels, goal in (6000, 32, 1500, 8), (500, 5000, 60, None):
        yield beside(
            functional,
            "forced_align",
            f"forced_align, {frames:,} frames, {classes:,} classes, {labels:,} labels",
            torch.randn(1, frames, classes).log_softmax(-1),
            torch.randint(1, classes, (1, labels)),
            # In float32, torchaudio may take a path that is as good but for rounding.
            essence=lambda found: found[1].double().sum(),
            goal=goal,
        )


def _step(loss: Any, logits: Tensor, *others: Tensor) -> tuple[Tensor, ...]:
    leaf = logits.detach().requires_grad_()
    return torch.autograd.grad(loss(leaf, *others), leaf)


def _transducers() -> Iterator[Workload]:
    for classes, goals in (500, (15, 6)), (29, (None, None)):
        lengths = (torch.full((4,), each, dtype=torch.int32) for each in (150, 40))
        targets = torch.randint(classes - 1, (4, 40), dtype=torch.int32)
        arguments = torch.randn(4, 150, 41, classes), targets, *lengths
        name = f"rnnt_loss, 4 x 150 x 41 x {classes}"
        yield beside(functional, "rnnt_loss", name, *arguments, goal=goals[0])
        ours, theirs = (partial(_step, x.rnnt_loss, *arguments) for x in (ops, functional))
        name += ", forward and backward"
        yield Workload(name, ours, {"torchaudio": theirs}, 1e-3, goal=goals[1])


def audio() -> Iterator[Workload]:
    yield from _filters()
    yield from _alignments()
    yield from _transducers()
