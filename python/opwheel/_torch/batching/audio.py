"""Filters and alignment, for which the samples' rows become one batch."""

from __future__ import annotations

from torch import Tensor

from .calls import Call, require, rule


def _coefficients(call: Call, name: str) -> Tensor | None:
    """Mapped ones become a filter for each row."""
    given, waveform = call.given[name], call.given["waveform"]
    if given is None:
        return None
    shared = waveform.dim() - given.dim()
    require(given.dim() > 0 and shared >= 0 and given.shape[:-1] == waveform.shape[shared:-1])
    if not call.is_mapped(name):
        return call[name]
    apart = call[name].reshape(call.size, *[1] * shared, *given.shape)
    return apart.expand(call.size, *waveform.shape[:-1], given.size(-1))


@rule("lfilter")
def lfilter(call: Call) -> Tensor:
    require(call.rank("waveform") > 0)
    return call.run(**{name: _coefficients(call, name) for name in ("a_coeffs", "b_coeffs")})


@rule("_lagged_products")
def lagged_products(call: Call) -> Tensor:
    require(call.rank("later") > 0)
    return call.run()


@rule("forced_align")
def forced_align(call: Call) -> tuple[Tensor, ...]:
    names = "log_probs", "targets", "input_lengths", "target_lengths"
    examples = call.given["log_probs"].size(0)
    require(all(call.given[name].size(0) == examples for name in names))
    results = call.run(**{name: call.whole(name).flatten(0, 1) for name in names})
    return tuple(each.reshape(call.size, examples, each.size(1)) for each in results)
