"""Checks, as it is imported, that torchaudio does after accelerate() what it did before."""

import contextlib
import pickle
from unittest import mock

import pytest
import torch
import torchaudio_oracle
from torchaudio import functional, transforms

from opwheel._accelerate import detours
from opwheel._accelerate import torchaudio as accelerated


def outcome(function, tensors):
    """The results and the gradients, though some inputs are changed in between."""
    leaves = [x.clone().requires_grad_() if x.is_floating_point() else x for x in tensors]
    given = [each.clone() for each in leaves]
    results = function(*given)
    results = results if isinstance(results, tuple) else (results,)
    found = [each.detach().clone() for each in results]
    if not results[-1].requires_grad:
        return found
    total = results[-1].cos().sum()
    if function in IN_PLACE:
        given[0].zero_()
    return [*found, *torch.autograd.grad(total, [x for x in leaves if x.requires_grad])]


@contextlib.contextmanager
def as_before():
    with mock.patch.object(detours, "is_undisturbed", bool):
        yield


torch.manual_seed(0)
X = torch.randn(2, 3, 200, dtype=torch.float64) / 2
A, B = torch.tensor([2, -0.9, 0.3]).double(), torch.tensor([0.7, 0.2, -1.4]).double()
BANK = A.repeat(2, 1), torch.stack([B, A])
LOGITS, TARGETS = torch.randn(2, 6, 4, 9), torch.randint(1, 8, (2, 3)).int()
TRANSCRIPTS = LOGITS, TARGETS, torch.tensor([6, 4]).int(), torch.tensor([2, 3]).int()


def by_each_filter(*given):
    return functional.lfilter(*given, False, batching=False)


def loss_and_tangent(logits, *others):
    tangent = LOGITS.flip(0)
    return torch.autograd.functional.jvp(
        lambda x: functional.rnnt_loss(x, *others), logits, tangent
    )


IN_PLACE = functional.rnnt_loss, functional.forced_align, by_each_filter
CALLS = [
    ("lfilter", functional.lfilter, (X, A, B)),
    ("lfilter", by_each_filter, (X, *BANK)),
    ("lfilter", functional.filtfilt, (X[:, :2], *BANK)),
    ("lfilter", lambda x: functional.highpass_biquad(x, 16000, 900.0), (X.float(),)),
    ("lfilter", transforms.Deemphasis(), (X,)),
    ("overdrive", lambda x: functional.overdrive(x, colour=3), (X,)),
    (
        "forced_align",
        functional.forced_align,
        (X[:1].transpose(1, 2).contiguous(), TARGETS[:1] % 2 + 1),
    ),
    ("rnnt_loss", functional.rnnt_loss, TRANSCRIPTS),
    ("rnnt_loss", loss_and_tangent, TRANSCRIPTS),
    ("rnnt_loss", transforms.RNNTLoss(0, 0.2, "none", False), TRANSCRIPTS),
]

for op, function, tensors in CALLS:
    with mock.patch.object(accelerated, "_ours", wraps=torch.ops.opwheel) as ours:
        with as_before():
            expected = outcome(function, tensors)
        assert not ours.method_calls
        torch.testing.assert_close(outcome(function, tensors), expected)
        assert [op in name for name, *_ in ours.method_calls] in ([True], [True, True])

with torch.no_grad():
    costs = functional.rnnt_loss(*TRANSCRIPTS, reduction="none")
    with as_before():
        torch.testing.assert_close(costs, functional.rnnt_loss(*TRANSCRIPTS, reduction="none"))
small = [each.clone().requires_grad_() for each in (X[0, :1, :6], A, B)]
assert torch.autograd.gradgradcheck(functional.lfilter, small)
assert pickle.loads(pickle.dumps(functional.lfilter)) is functional.lfilter
torch.testing.assert_close(
    torchaudio_oracle.script(functional.lfilter)(X, A, B), functional.lfilter(X, A, B)
)

# Bad input gets torchaudio's own errors.
with pytest.raises(ValueError, match="same size"):
    functional.lfilter(X, A, B[:2])
with pytest.raises(ValueError, match="number of batches"):
    functional.lfilter(X, *BANK)
with pytest.raises(ValueError, match="blank"):
    functional.forced_align(LOGITS[:1, :, 0].contiguous(), TARGETS[:1] * 0)
with pytest.raises(ValueError, match="reduction"):
    functional.rnnt_loss(*TRANSCRIPTS, reduction="max")
