"""Filters, alignment and a loss for audio, with the arguments of torchaudio.functional."""

from typing import Optional, Tuple

import torch
from torch import Tensor


def lfilter(
    waveform: Tensor, a_coeffs: Tensor, b_coeffs: Tensor, clamp: bool = True, batching: bool = True
) -> Tensor:
    """Filter the last dimension by a[0] y[t] + a[1] y[t-1] + ... = b[0] x[t] + b[1] x[t-1] + ...

    Args:
        waveform: [..., time].
        a_coeffs: [order + 1], or [filters, order + 1].
        b_coeffs: Likewise. Its order may be another.
        clamp: Whether to clamp the result to [-1, 1].
        batching: With several filters, whether `waveform` is [..., filters, time], with a row for
            each. Else each filters all of it, and the result is [..., filters, time].
    """
    several = a_coeffs if a_coeffs.dim() > 1 else b_coeffs
    if not batching and several.dim() > 1 and waveform.dim() > 0:
        waveform = waveform.unsqueeze(-2).expand(
            [-1] * (waveform.dim() - 1) + [several.size(-2), -1]
        )
    output = torch.ops.opwheel.lfilter(waveform, a_coeffs, b_coeffs)
    return output.clamp(-1.0, 1.0) if clamp else output


def overdrive(waveform: Tensor, gain: float = 20.0, colour: float = 20.0) -> Tensor:
    """Distort `waveform` [..., time] as SoX's overdrive does.

    Args:
        waveform: Its samples are from -1 to 1, as the result's are.
        gain: In dB.
        colour: How much of the even harmonics it gets, from 0 to 100.
    """
    return torch.ops.opwheel.overdrive(waveform, gain, colour)


def _whole_lengths(batch: Tensor) -> Tensor:
    if batch.dim() < 2:  # the op says what is wrong
        return batch.new_zeros([0], dtype=torch.int64)
    return batch.new_full([batch.size(0)], batch.size(1), dtype=torch.int64)


def forced_align(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Optional[Tensor] = None,
    target_lengths: Optional[Tensor] = None,
    blank: int = 0,
) -> Tuple[Tensor, Tensor]:
    """Find the likeliest CTC path that spells each row of `targets`.

    Args:
        log_probs: [batch, frames, classes].
        targets: [batch, labels], int32 or int64, without `blank`.
        input_lengths: [batch]: how many frames each example has. By default, all.
        target_lengths: [batch]: how many labels. By default, all.
        blank: The class of the blank.

    Returns:
        The label of each frame and its log probability, both [batch, frames]. Past an example's
        length they are `blank` and 0.
    """
    frames = _whole_lengths(log_probs) if input_lengths is None else input_lengths
    labels = _whole_lengths(targets) if target_lengths is None else target_lengths
    return torch.ops.opwheel.forced_align(log_probs, targets, frames, labels, blank)


def rnnt_loss(
    logits: Tensor,
    targets: Tensor,
    logit_lengths: Tensor,
    target_lengths: Tensor,
    blank: int = -1,
    clamp: float = -1.0,
    reduction: str = "mean",
    fused_log_softmax: bool = True,
) -> Tensor:
    """The loss of an RNN transducer: minus the log probability of `targets`, over all alignments.

    Args:
        logits: [batch, frames, labels + 1, classes].
        targets: [batch, labels], int32 or int64.
        logit_lengths: [batch]: how many frames each example has, at least 1.
        target_lengths: [batch]: how many labels.
        blank: The class of the blank. A negative one counts from the end.
        clamp: If above 0, a bound on each element of an example's own gradient.
        reduction: "mean" or "sum" over the batch, or "none".
        fused_log_softmax: False if `logits` are log probabilities already.
    """
    if reduction not in ["none", "mean", "sum"]:
        raise ValueError(
            f"opwheel::rnnt_loss: reduction must be 'none', 'mean' or 'sum', but is '{reduction}'"
        )
    costs = torch.ops.opwheel.rnnt_loss(
        logits, targets, logit_lengths, target_lengths, blank, clamp, fused_log_softmax
    )
    if reduction == "none":
        return costs
    return costs.mean() if reduction == "mean" else costs.sum()
