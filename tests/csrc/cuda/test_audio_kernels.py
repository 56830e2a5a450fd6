"""The audio ops, at sizes that reach each branch."""

import pytest
import torch

from contract.filter_cases import driving, filtering, lagging, looping, mixing
from contract.transcript_cases import aligning, transducing
from support.as_on_cpu import assert_as_on_cpu

OPS = torch.ops.opwheel


@pytest.mark.parametrize(
    "shape, count", [((300, 2, 21), 3), ((1, 2, 1500), 30), ((1, 2, 9001), 3), ((2, 2, 1024), 9)]
)
def test_filters(shape, count):
    for reverse in False, True:
        sample = filtering(torch.float64, shape, (2, count), (count,), reverse)
        assert_as_on_cpu(OPS.lfilter, **sample)
    assert_as_on_cpu(OPS._lfilter_core_loop, **looping(torch.float32, *shape, count))
    assert_as_on_cpu(OPS._lagged_products, **lagging(torch.float64, shape, count))


def test_overdrive():
    sample = driving(torch.float32, (200, 30))
    (out,) = assert_as_on_cpu(OPS.overdrive, **sample)
    assert_as_on_cpu(OPS._overdrive_backward, torch.randn_like(out), **sample)
    assert_as_on_cpu(OPS._overdrive_core_loop, **mixing(torch.float32, 200, 30))


@pytest.mark.parametrize(
    "frames, counts, classes",
    [
        ([70, 9, 66] * 3, [33, 0, 31] * 3, 3),
        ([1150], [560], 40),
        ([1060, 540, 530], [1024, 512, 511], 900),
    ],
)
def test_alignment(frames, counts, classes):
    assert_as_on_cpu(
        OPS.forced_align, **aligning(torch.float32, frames, counts, classes), exact=True
    )


@pytest.mark.parametrize(
    "frames, counts, classes",
    [([5, 2, 9] * 3, [6, 0, 3] * 3, 70), ([2], [300], 2), ([4, 1, 3], [600, 256, 255], 3)],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_transducer(frames, counts, classes, dtype):
    for settings in {}, dict(clamp=0.1, fused_log_softmax=False):
        sample = transducing(dtype, frames, counts, classes, **settings)
        assert_as_on_cpu(OPS._rnnt_loss_with_gradient, **sample)
