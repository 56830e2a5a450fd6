"""Deformable attention, rotated rois and masks, at sizes that reach each branch."""

import pytest
import torch

from contract.attention_cases import attention
from contract.mask_cases import as_backward, pasting
from contract.roi_cases import channels_last, pooling
from contract.rotated_roi_cases import turned
from support.as_on_cpu import assert_as_on_cpu

OPS = torch.ops.opwheel


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    "queries, channels, points", [(90, 32, 4), (40, 7, 3), (3, 4, 40), (1, 4100, 1)]
)
def test_deformable_attention(queries, channels, points, dtype, isa):
    sample = attention(dtype, [(6, 9), (2, 3)], queries=queries, channels=channels, points=points)
    (out,) = assert_as_on_cpu(OPS.ms_deform_attn, **sample)
    assert_as_on_cpu(OPS._ms_deform_attn_backward, torch.randn_like(out) / channels, **sample)


@pytest.mark.parametrize("ratio", [0, 2, 9])
@pytest.mark.parametrize("shape", [(3, 9, 11, 14), (1, 2, 2, 60)])
def test_rotated_rois(shape, ratio, isa):
    sample = turned(pooling(torch.float32, shape, 12, (3, 2), ratio, largest=3))
    for each in sample, channels_last(sample):
        (pooled,) = assert_as_on_cpu(OPS.roi_align_rotated, **each)
    rest = sample["rois"], 0.5, shape[0], *shape[2:], ratio
    assert_as_on_cpu(OPS._roi_align_rotated_backward, torch.randn_like(pooled), *rest)


@pytest.mark.parametrize("mask_size, image_size", [((2, 2), (9, 300)), ((28, 28), (40, 50))])
def test_masks(mask_size, image_size):
    sample = pasting(torch.float32, 6, mask_size, image_size)
    assert_as_on_cpu(OPS.paste_masks, **sample)
    assert_as_on_cpu(OPS._paste_masks_backward, **as_backward(sample))
