"""Corner cases of the audio ops."""

import itertools
import zipfile

import pytest
import scipy.signal
import torch

import opwheel
from contract import filter_cases, transcript_cases
from contract.case import ints
from contract.transcript_cases import aligning, spelling, transducing
from opwheel import ops
from opwheel._cli.inspect import custom_ops
from support import torchscript
from support.manual import blocks_of


def test_the_manual(capsys):
    page = blocks_of("audio.md")
    exec(page["align.py"], {})
    assert capsys.readouterr().out == page["align.out"]


@pytest.mark.parametrize("a_count, b_count", [(3, 3), (5, 1), (20, 7), (1500, 2), (2, 1500)])
@pytest.mark.parametrize("reverse", [False, True])
def test_a_filter_across_blocks(a_count, b_count, reverse):
    sample = filter_cases.filtering(torch.float64, (2, 3075), (a_count,), (b_count,), reverse)
    x, a, b = (each.numpy() for each in list(sample.values())[:3])
    step = -1 if reverse else 1
    expected = scipy.signal.lfilter(b, a, x[:, ::step])[:, ::step].copy()
    torch.testing.assert_close(torch.ops.opwheel.lfilter(**sample), torch.from_numpy(expected))


@pytest.mark.parametrize("design", [(2, 20, "high"), (2, 5, "low"), (3, 200, "low")])
def test_poles_near_one_cost_float32_no_digit(design):
    b, a = (torch.tensor(each).float() for each in scipy.signal.butter(*design, fs=48_000))
    x = torch.randn(50_000)
    exact = torch.from_numpy(scipy.signal.lfilter(*(each.double().numpy() for each in (b, a, x))))
    assert (ops.lfilter(x, a, b, clamp=False) - exact).abs().max() < 2**-23 * exact.abs().max()


def test_a_bank_of_filters_and_the_clamp():
    x, a, b = torch.tensor([[1.0, 1], [0, 3]]), torch.tensor([1, -0.5]), torch.tensor([[1.0], [-2]])
    assert ops.lfilter(x, a, b, False).tolist() == [[1, 1.5], [0, -6]]
    assert ops.lfilter(x, a, b).tolist() == [[1, 1], [0, -1]]
    apart = ops.lfilter(x, a, b, False, batching=False)
    assert apart.tolist() == [[[1, 1.5], [-2, -3]], [[0, 3], [0, -6]]]


def loops_of_2_7(x, flipped, state):
    padded, out = torch.zeros(1, 1, 4), torch.zeros(1, 3)
    torch.ops.torchaudio._lfilter_core_loop(x.view(1, 1, 3), flipped, padded)
    torch.ops.torchaudio._overdrive_core_loop(x * 0, x, state[0], state[1], out)
    return padded, out, state


@pytest.mark.parametrize("make", [lambda function: function, torchscript.script])
def test_the_loops_write_to_their_arguments(make):
    loops = make(loops_of_2_7)
    # TorchScript optimises a graph after its first runs.
    for _ in range(3):
        padded, out, state = loops(torch.ones(1, 3), torch.tensor([[-2.0, 1]]), torch.zeros(2, 1))
        assert padded.tolist() == [[[0, 1, 3, 7]]]
        torch.testing.assert_close(out, 0.75 * 0.995 ** torch.arange(3)[None])
        torch.testing.assert_close(state, torch.tensor([[1], [0.995**2]]))


def test_the_gradient_of_overdrive_s_loop():
    def loop(waveform, temp):
        out, state = torch.zeros_like(waveform), (waveform.new_ones(2) for _ in range(2))
        torch.ops.torchaudio._overdrive_core_loop(waveform, temp, *state, out)
        return out

    leaves = [torch.randn(2, 5, dtype=torch.float64, requires_grad=True) for _ in range(2)]
    assert torch.autograd.gradcheck(loop, leaves)


def test_lfilter_s_loop_has_no_gradient_and_says_so():
    x = torch.ones(1, 1, 3, requires_grad=True)
    out = torch.ops.torchaudio._lfilter_core_loop(x, torch.ones(1, 1), torch.zeros(1, 1, 3))
    with pytest.raises(RuntimeError, match=r"_lfilter_core_loop: .* not supported"):
        out.sum().backward()


@pytest.mark.parametrize("labels", [[1], [1, 1], [1, 2, 1], [2, 2, 1, 1]])
def test_an_alignment_is_the_best_of_all_paths(labels, isa):
    """Scores in whole numbers tie often."""
    for frames in range(2 * len(labels) - 1, 8):
        paths = itertools.product(range(3), repeat=frames)
        legal = [x for x in paths if [k for k, _ in itertools.groupby(x) if k] == labels]
        for log_probs in torch.tensor([0, -1, -float("inf")])[torch.randint(3, (9, frames, 3))]:
            path, scores = ops.forced_align(**spelling(log_probs, *labels))
            assert tuple(path[0].tolist()) in legal
            assert (
                scores.double().sum() == log_probs.double().T.gather(0, ints(*legal)).sum(1).max()
            )


@pytest.mark.parametrize("classes", [3, 500])
@pytest.mark.parametrize("spare", [0, 1, 9, 150])
def test_alignments_with_few_frames_to_spare(classes, spare, isa):
    sample = aligning(torch.float32, [400], [70], classes)
    labels = sample["targets"][0]
    sample["input_lengths"] = ints(70 + int((labels[1:] == labels[:-1]).sum()) + spare)
    expected = transcript_cases.forced_align(**sample)
    torch.testing.assert_close(ops.forced_align(**sample), expected, rtol=0, atol=0)


def test_paths_have_the_dtype_of_targets():
    assert ops.forced_align(torch.zeros(1, 2, 2), ints([1]).int())[0].dtype == torch.int32


# As a trace of torchaudio 2.9 or later has it.
LATER_CALL = """
def forward(self: __torch__.Aligning, x: Tensor, y: Tensor) -> Tensor:
    paths, all = ops.torchaudio.forced_align(torch.neg(x), y, y[0] * 2, y[0] - 1, 0)
    _1 = ops.prim.NumToTensor(torch.size(all, 1))
    _2 = torch.arange(annotate(number, _1))
    _3 = torch.select(paths, 0, 0)
    _4 = annotate(List[Optional[Tensor]], [None, _2, _3])
    return torch.index(all, _4)
"""


def test_a_later_torchaudio_s_alignment(tmp_path):
    path = tmp_path / "model.pt"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("m/version", "3")
        archive.writestr("m/constants.pkl", b"\x80\x02).")
        archive.writestr(
            "m/data.pkl", b"\x80\x02c__torch__\nAligning\n)\x81}(X\x08\0\0\0training\x88ub."
        )
        header = "class Aligning(Module):\n  __parameters__ = []\n  training : bool\n  "
        archive.writestr("m/code/__torch__.py", header + LATER_CALL.lstrip())
    assert custom_ops(path) == {"torchaudio::forced_align": "MISMATCH"}
    x, y = torch.rand(1, 4, 3), ints([2])
    assert torch.equal(opwheel.load_model(path)(x, y), ops.forced_align(-x, y)[1])


def test_the_transducer_s_reductions_and_clamp():
    sample = transducing(torch.float64, [4, 2], [2, 3], 5)
    costs = ops.rnnt_loss(**sample, reduction="none")
    assert ops.rnnt_loss(**sample) == costs.mean()
    with pytest.raises(ValueError, match=r"opwheel::rnnt_loss: reduction must be .*, but is 'max'"):
        ops.rnnt_loss(**sample, reduction="max")
    clamped = transcript_cases.with_gradient(**sample, clamp=0.1)[1]
    logits = sample["logits"].requires_grad_()
    (3 * ops.rnnt_loss(**sample, clamp=0.1, reduction="sum")).backward()
    torch.testing.assert_close(logits.grad, 3 * clamped)


def test_padding_is_never_read():
    sample = transducing(torch.float32, [4, 2], [3, 1], 5)
    expected = torch.ops.opwheel._rnnt_loss_with_gradient(**sample)
    sample["logits"][1, 2:] = sample["logits"][1, :, 2:] = float("nan")
    torch.testing.assert_close(torch.ops.opwheel._rnnt_loss_with_gradient(**sample), expected)
