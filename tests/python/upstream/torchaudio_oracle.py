"""What the real torchaudio does, for oracle.py."""

from typing import List

import torch
from torch import Tensor
from torch.jit._script import script
from torch.jit._serialization import save
from torch.jit._trace import trace
from torchaudio import functional

# With this property, which torchaudio does not use, torch 2.16 scripts no autograd function.
if hasattr(torch.autograd.function.FunctionCtx, "input_grad_buffers"):
    del torch.autograd.function.FunctionCtx.input_grad_buffers


def scores_of_alignment(log_probs, targets):
    return functional.forced_align(log_probs, targets)[::-1]


class Filters(torch.nn.Module):
    def forward(self, x: Tensor, a: Tensor, b: Tensor) -> List[Tensor]:
        filtered = functional.lfilter(x, a, b), functional.filtfilt(x, a, b)
        return [filtered[0], filtered[1], functional.overdrive(x)]


class Loss(torch.nn.Module):
    def forward(self, logits: Tensor, targets: Tensor, frames: Tensor, labels: Tensor) -> Tensor:
        return functional.rnnt_loss(logits, targets, frames, labels)


class Alignment(torch.nn.Module):
    def forward(self, logits, targets):
        return functional.forced_align(logits.log_softmax(-1), targets)


def save_model(name, is_traced, path, example, other):
    """Gives its results for `other`."""
    model = globals()[name]()
    save(trace(model, example, check_trace=False) if is_traced else script(model), path)
    return model(*other)
