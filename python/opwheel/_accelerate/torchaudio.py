"""Runs four functions of torchaudio.functional on our ops. Nothing here imports it.

Its other filters, and its transforms, call these.
"""

from __future__ import annotations

import threading
from collections.abc import Iterable
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from .._base.after_import import after_import
from .detours import Function, add_detour
from .digests import digest_of_function
from .tensors import is_autocast_on, is_plain, is_plain_float, kept

_FUNCTIONAL = "torchaudio.functional"

_ours = torch.ops.opwheel
_lock = threading.Lock()
_replaced: list[str] = []


def _are_numbers(*values: Any) -> bool:
    return all(type(each) in (int, float) for each in values)


class _TransducerLoss(torch.autograd.Function):
    """As torchaudio's, it keeps the gradient and none of its arguments."""

    @staticmethod
    def forward(ctx: Any, *given: Any) -> Tensor:
        costs, gradient = _ours._rnnt_loss_with_gradient(*given)
        ctx.save_for_backward(gradient)
        return costs

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return ctx.saved_tensors[0] * grad.reshape(-1, 1, 1, 1), *[None] * 6


def _for_backward(*tensors: Tensor) -> Iterable[Tensor]:
    return map(kept, tensors) if any(each.requires_grad for each in tensors) else tensors


# Each has the parameters of the function that it stands for.


def _lfilter(
    waveform: Any, a_coeffs: Any, b_coeffs: Any, clamp: Any = True, batching: Any = True
) -> Tensor | None:
    if not all(map(is_plain_float, (waveform, a_coeffs, b_coeffs))) or is_autocast_on():
        return None
    if not waveform.dtype == a_coeffs.dtype == b_coeffs.dtype or waveform.dim() == 0:
        return None
    if a_coeffs.shape != b_coeffs.shape or a_coeffs.dim() > 2:
        return None
    waveform, a_coeffs, b_coeffs = _for_backward(waveform, a_coeffs, b_coeffs)
    if a_coeffs.dim() == 2 and not batching:
        waveform = waveform.unsqueeze(-2).expand(*waveform.shape[:-1], len(a_coeffs), -1)
    output = _ours.lfilter(waveform, a_coeffs, b_coeffs)
    return output.clamp_(-1, 1) if clamp else output


def _overdrive(waveform: Any, gain: Any = 20, colour: Any = 20) -> Tensor | None:
    if not is_plain_float(waveform) or not _are_numbers(gain, colour):
        return None
    # On the CPU, torchaudio's result has no gradient.
    return _ours.overdrive(waveform.detach(), gain, colour)


def _forced_align(
    log_probs: Any,
    targets: Any,
    input_lengths: Any = None,
    target_lengths: Any = None,
    blank: Any = 0,
) -> tuple[Tensor, Tensor] | None:
    if not is_plain_float(log_probs) or not is_plain(targets) or type(blank) is not int:
        return None
    if log_probs.dim() != 3 or targets.dim() != 2:
        return None
    frames, labels = (
        targets.new_full([len(whole)], whole.size(1)) if given is None else given
        for given, whole in ((input_lengths, log_probs), (target_lengths, targets))
    )
    if not is_plain(frames) or not is_plain(labels):
        return None
    log_probs, frames = _for_backward(log_probs, frames)
    paths, scores = _ours.forced_align(log_probs, targets, frames, labels, blank)
    return kept(paths), scores


def _rnnt_loss(
    logits: Any,
    targets: Any,
    logit_lengths: Any,
    target_lengths: Any,
    blank: Any = -1,
    clamp: Any = -1,
    reduction: Any = "mean",
    fused_log_softmax: Any = True,
) -> Tensor | None:
    tensors = logits, targets, logit_lengths, target_lengths
    if not is_plain_float(logits) or not all(map(is_plain, tensors)):
        return None
    if (
        type(blank) is not int
        or not _are_numbers(clamp)
        or reduction not in ("none", "mean", "sum")
    ):
        return None
    needs_gradient = logits.requires_grad and torch.is_grad_enabled()
    loss: Function = _TransducerLoss.apply if needs_gradient else _ours.rnnt_loss
    costs = loss(*tensors, blank, clamp, bool(fused_log_softmax))
    return costs if reduction == "none" else getattr(costs, reduction)()


# Each attempt, and the digests that its function has in 2.7, 2.10 and 2.11.
FORMS: dict[str, tuple[Function, str]] = {
    "lfilter": (_lfilter, "19745fcaf9"),
    "overdrive": (_overdrive, "0aebdb3dd2"),
    "forced_align": (_forced_align, "159ea448a6 fe374d18db"),
    "rnnt_loss": (_rnnt_loss, "6d74100e38 4b899ab458 d8a858af2e"),
}


def _replace_in(functional: ModuleType) -> None:
    with _lock:
        for name, (attempt, digests) in FORMS.items():
            function: Any = getattr(functional, name, None)
            if digest_of_function(function) in digests.split():
                add_detour(function, attempt)
                _replaced.append(f"{_FUNCTIONAL}.{name}")


def speed_up(torchaudio: ModuleType) -> None:
    after_import(_FUNCTIONAL, _replace_in)


def replaced() -> list[str]:
    return _replaced
