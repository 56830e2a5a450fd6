"""Our ops against torchaudio's, its files on ours, and both in one process. Needs --oracle."""

import inspect
import itertools
import math

import numpy
import pytest
import scipy.signal
import torch

import opwheel
from contract.filter_cases import stable
from opwheel import ops
from opwheel._cli.inspect import custom_ops
from support import torchscript
from support.processes import output_of, run_python

from .oracle import evaluate

FUNCTIONS = "lfilter", "overdrive", "forced_align", "rnnt_loss"


def assert_as_upstream(ask_oracle, name, calls, **tolerances):
    answers = ask_oracle([(f"torchaudio.functional.{name}", list(x)) for x in calls], [])
    for call, expected in zip(calls, answers):
        torch.testing.assert_close(evaluate(getattr(ops, name), call), expected, **tolerances)


def learnt(*tensors):
    return [each.requires_grad_() for each in tensors]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_parameters(ask_oracle, name):
    ((theirs, _),) = ask_oracle([("parameters", [f"torchaudio.functional.{name}"])], [])
    ours = inspect.signature(getattr(ops, name)).parameters.values()
    assert [(x.name, repr(x.default).removesuffix(".0")) for x in ours] == theirs


def test_lfilter(ask_oracle):
    calls, double = [], torch.float64
    shapes = [((2500,), ()), ((2, 3, 40), ()), ((2, 3, 40), (3,))]
    for (shape, filters), count, clamp, batching in itertools.product(
        shapes, [1, 2, 3, 9, 50], [True, False], [True, False]
    ):
        a, b = stable(double, *filters, count), torch.randn(*filters, count, dtype=double)
        calls.append((*learnt(torch.randn(shape, dtype=double), a, b), clamp, batching))
    assert_as_upstream(ask_oracle, "lfilter", calls)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_poles_near_one(ask_oracle, dtype):
    """Against long double. In float64 both round alike, so there either may come out ahead."""
    designs = [(2, 20, "high"), (2, 5, "low"), (3, 200, "low"), (1, 0.1, "high")]
    coefficients = [scipy.signal.butter(*each, fs=48_000)[::-1] for each in designs]
    coefficients.append(([1, -2 * 0.99999 * math.cos(0.01), 0.99999**2], [1, 0, 0]))
    waveform = torch.randn(200_000, dtype=dtype)
    calls = [
        [waveform, *(torch.tensor(x, dtype=dtype) for x in each), False] for each in coefficients
    ]
    answers = ask_oracle([("torchaudio.functional.lfilter", each) for each in calls], [])
    for call, (theirs, _) in zip(calls, answers):
        exact = scipy.signal.lfilter(*(x.numpy().astype(numpy.longdouble) for x in call[2::-1]))
        own, other = (numpy.linalg.norm(x.numpy() - exact) for x in (ops.lfilter(*call), theirs))
        assert own < other * (0.1 if dtype == torch.float32 else 1.5)


def test_overdrive(ask_oracle):
    settings = itertools.product([(5000,), (2, 3, 100)], [0, 20, 45.5], [0, 20, 100])
    calls = [(torch.randn(shape, dtype=torch.float64) / 3, *rest) for shape, *rest in settings]
    assert_as_upstream(ask_oracle, "overdrive", calls)


def test_forced_align(ask_oracle):
    calls = []
    for frames, count, classes, dtype in itertools.product(
        [60, 700], [1, 8, 30], [2, 5, 99], [torch.int32, torch.int64]
    ):
        log_probs = torch.randn(1, frames, classes, dtype=torch.float64).log_softmax(-1)
        calls.append([*learnt(log_probs), torch.randint(1, classes, (1, count), dtype=dtype)])
    answers = ask_oracle([("torchaudio_oracle.scores_of_alignment", x) for x in calls], [])
    for call, expected in zip(calls, answers):
        ours = evaluate(lambda *given: ops.forced_align(*given)[::-1], call)
        torch.testing.assert_close(ours, expected, rtol=0, atol=0)


def transcripts(frames, counts, classes):
    logits = torch.randn(len(frames), max(frames), max(counts) + 1, classes)
    targets = torch.randint(1, classes - 1, (len(frames), max(counts)), dtype=torch.int32)
    return logits, targets, torch.tensor(frames).int(), torch.tensor(counts).int()


def test_rnnt_loss(ask_oracle):
    calls = []
    for settings in itertools.product([0, -1], [-1, 0.1], ["none", "mean", "sum"], [True, False]):
        logits, *others = transcripts([9, 4, 12], [5, 7, 1], 37)
        calls.append((*learnt(logits), *others, *settings))
    # torchaudio sums the lattice in float32.
    assert_as_upstream(ask_oracle, "rnnt_loss", calls, rtol=1e-4, atol=1e-5)


MODELS = {
    "Filters": lambda n: (torch.randn(2, 50 * n) / 5, stable(torch.float32, 3), torch.rand(3)),
    "Loss": lambda n: transcripts([n + 3, 2], [2, n], 6),
    "Alignment": lambda n: (torch.randn(1, 5 * n, 7), torch.randint(1, 7, (1, n))),
}


# torchaudio cannot script forced_align, nor trace the rnnt_loss of 2.7.
@pytest.mark.parametrize(
    "name, is_traced", [("Filters", False), ("Filters", True), ("Loss", False), ("Alignment", True)]
)
def test_its_files_run_on_ours(ask_oracle, tmp_path, name, is_traced):
    path, inputs = tmp_path / "model.pt", MODELS[name](7)
    saving = "torchaudio_oracle.save_model", [name, is_traced, str(path), MODELS[name](4), inputs]
    ((expected, _),) = ask_oracle([saving], [])
    model = opwheel.load_model(path)
    # TorchScript optimises a graph after its first runs.
    for _ in range(3):
        torch.testing.assert_close(model(*inputs), expected)

    # What load_model has had to mend, inspect reports; saved again, it serves every host.
    was_mended = "torch.expand" in model.code
    assert set(custom_ops(path).values()) == {"MISMATCH" if was_mended else "ok"}
    torchscript.save(model, str(path))
    assert set(custom_ops(path).values()) == {"ok"}
    torch.testing.assert_close(torchscript.load(str(path))(*inputs), expected)


def aligned_as_in_2_7(log_probs, targets):
    lengths = torch.tensor([log_probs.size(1)]), torch.tensor([targets.size(1)])
    return torch.ops.torchaudio.forced_align(log_probs, targets, lengths[0], lengths[1], 0)


def test_an_alignment_of_2_7_beside_any_release(tmp_path):
    inputs = torch.randn(1, 9, 4), torch.tensor([[1, 3]], dtype=torch.int32)
    torchscript.save(torchscript.script(aligned_as_in_2_7), str(tmp_path / "model.pt"))
    code = f"""
        import opwheel, torch
        model = opwheel.load_model({str(tmp_path / "model.pt")!r})
        print(model(torch.tensor({inputs[0].tolist()}), torch.tensor([[1, 3]]).int())[1].tolist())
        """
    assert output_of(run_python(code, hidden=[])) == str(ops.forced_align(*inputs)[1].tolist())


@pytest.mark.parametrize(
    "steps",
    [
        "import torchaudio; opwheel.accelerate()",
        "opwheel.accelerate(); import torchaudio",
        "opwheel.load(); opwheel.accelerate(); opwheel.accelerate()",
    ],
)
def test_accelerate(steps):
    code = f"""
        import torch, opwheel
        {steps}
        sys.path.insert(0, {str(__file__.rpartition("test_")[0])!r})
        import accelerated_torchaudio
        print(*opwheel.accelerated())
        """
    replaced = output_of(run_python(code, hidden=[])).split()
    assert {f"torchaudio.functional.{name}" for name in FUNCTIONS} <= set(replaced)
