"""Filters, alignment and the transducer's loss."""

from __future__ import annotations

from torch import Tensor

from .shapes import check_rank, contiguous_like, fake, resized


@fake("lfilter", "overdrive", "_overdrive_backward")
def like_waveform(waveform: Tensor, *_: object) -> Tensor:
    return contiguous_like(waveform)


@fake("_lagged_products")
def lagged_products(later: Tensor, earlier: Tensor, lags: int) -> Tensor:
    return resized(later, -1, lags)


@fake("_lfilter_core_loop")
def lfilter_core_loop(windows: Tensor, a_flipped: Tensor, padded: Tensor) -> Tensor:
    return contiguous_like(padded)


@fake("_overdrive_core_loop")
def overdrive_core_loop(waveform: Tensor, temp: Tensor, *written: Tensor) -> tuple[Tensor, ...]:
    return tuple(map(contiguous_like, written))


@fake("forced_align")
def forced_align(log_probs: Tensor, targets: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    check_rank("log_probs", log_probs, 3)
    return targets.new_empty(log_probs.shape[:2]), log_probs.new_empty(log_probs.shape[:2])


@fake("rnnt_loss")
def rnnt_loss(logits: Tensor, *_: object) -> Tensor:
    check_rank("logits", logits, 4)
    return logits.new_empty(logits.shape[:1])


@fake("_rnnt_loss_backward")
def rnnt_loss_backward(out_grad: Tensor, logits: Tensor, *_: object) -> Tensor:
    return contiguous_like(logits)


@fake("_rnnt_loss_with_gradient")
def rnnt_loss_with_gradient(logits: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    return rnnt_loss(logits), contiguous_like(logits)
