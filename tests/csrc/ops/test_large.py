"""Tensors past 2^31 elements. Each test looks at the far end, which 32-bit offsets would miss."""

import pytest
import torch
from torch import tensor

from opwheel import ops

pytestmark = pytest.mark.large
ROWS, WIDTH = 2**21 + 1, 2**10
ENDS = tensor([0, ROWS - 1])


def marked(*shape, dtype=torch.float32):
    """Zeros, but for a 3 at the very end."""
    result = torch.zeros(shape, dtype=dtype)
    result.view(-1)[-1] = 3
    return result


def test_roi_align_into_8_gigabytes():
    rois = tensor([0.0, 1, 1, 6, 6]).repeat(172_000, 1)
    image = torch.ones(1, 256, 8, 8, requires_grad=True)
    result = ops.roi_align(image, rois, 7)
    assert result.numel() > 2**31
    assert [result.min().item(), result.max().item()] == pytest.approx([1, 1], abs=2e-7)
    result.backward(result.detach())
    assert image.grad.sum((2, 3))[0].tolist() == pytest.approx([172_000 * 49] * 256, rel=1e-2)


@pytest.mark.parametrize("pool", [ops.roi_align, ops.roi_pool, ops.ps_roi_align, ops.ps_roi_pool])
def test_pooling_from_a_large_map(pool):
    images = torch.zeros(2**15 + 1, 16, 64, 64, dtype=torch.float16)
    images[-1] = 3
    result = pool(images.requires_grad_(), tensor([[2**15, 8, 8, 40, 40.0]]), 2)
    assert (result == 3).all()
    (grad,) = torch.autograd.grad(result.sum(), images)
    assert grad[-1].float().sum() == result.numel()


def test_deform_conv2d_of_a_large_batch():
    images = marked(2**15 + 1, 16, 16, 256).permute(0, 3, 1, 2)
    offset = torch.zeros(len(images), 2, 2, 2)
    result = ops.deform_conv2d(images, offset, torch.ones(1, 256, 1, 1), stride=15)
    assert result[-1, 0, 1, 1] == result.sum() == 3


def test_deformable_attention_to_a_large_batch():
    value, ones = marked(2**11 + 1, 2**10, 4, 256), torch.ones(2**11 + 1, 1, 4, 1, 1)
    corner = torch.full((*ones.shape, 2), 63 / 64)
    result = ops.ms_deform_attn(value, tensor([[32, 32]]), tensor([0]), corner, ones)
    assert result[-1, 0, -1] == result.sum() == 3


def test_pasting_into_many_images():
    masks, boxes = marked(2**11 + 1, 1, 1, 1, dtype=torch.float16), tensor([[1023.0] * 4])
    result = ops.paste_masks(masks, boxes.expand(len(masks), 4), 1024, padding=0)
    assert result[-1, 0, -1, -1] == result.max() == 3
    assert result.count_nonzero() == 1


def test_box_iou_of_many_pairs():
    boxes = tensor([0.0, 0, 1, 1]) + torch.arange(46_341.0)[:, None]
    ious = ops.box_iou(boxes, boxes)
    assert ious[-1, -1] == 1
    assert ious.sum() == ious.diagonal().sum() == len(boxes)


@pytest.mark.parametrize("reduce", ["sum", "max"])
def test_reductions_of_a_large_source(reduce):
    src, index = marked(ROWS, WIDTH, dtype=torch.float16), torch.arange(ROWS)
    for result in (
        ops.scatter(src, index % 2, 0, reduce=reduce),
        ops.segment_coo(src, index // (ROWS - 1), reduce=reduce),
        ops.segment_csr(src, tensor([0, 9, ROWS]), reduce=reduce),
        ops.spmm(tensor([0, 2]), ENDS, None, src, reduce),
    ):
        assert result[:, -1].max() == result.sum() == 3


def test_gather_into_a_large_result():
    result = ops.gather_csr(marked(2, WIDTH, dtype=torch.float16), tensor([0, ROWS - 1, ROWS]))
    assert result[-1, -1] == 3
    assert result.count_nonzero() == 1


def test_one_dimension_past_the_limit():
    src = marked(2**31 + 5, dtype=torch.float16)
    values, arg = ops.segment_max_csr(src, tensor([0, len(src)]))
    assert (values.item(), arg.item()) == (3, len(src) - 1)


def test_generalized_spmm_and_splines_of_a_large_input():
    input = marked(ROWS, WIDTH)
    sparse = ops.sparse_coo_tensor(torch.stack([ENDS * 0, ENDS]), torch.ones(2), (1, ROWS))
    assert ops.generalized_spmm(sparse, input)[0, -1] == 3
    basis = torch.ones(ROWS, 1)
    result = ops.spline_weighting(input, torch.ones(1, WIDTH, 1), basis, basis.long() * 0)
    assert result[-1] == result.sum() == 3


def test_search_of_a_large_cloud():
    points = marked(ROWS, WIDTH)
    assert ops.knn(points, points[-1:], 2)[1].tolist() == [ROWS - 1, 0]
    assert ops.fps(points, count=2, random_start=False).tolist() == ENDS.tolist()
