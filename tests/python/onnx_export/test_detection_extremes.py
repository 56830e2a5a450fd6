"""The detection ops' forms keep their digits, and their cost follows the data."""

import pytest
import torch
from torch import tensor

from contract.all_cases import CASES
from contract.case import RTOL, as_tuple, ints, map_tensors, widened
from opwheel import ops
from opwheel.onnx import ExportError
from support.exporting import assert_exports, each_exporter, export
from support.torchscript import script

BY_NAME = {case.op: case for case in CASES}
SAMPLERS = "roi_align_rotated", "ms_deform_attn", "paste_masks"


def run_exported(op, samples):
    """Samples of the same dtypes and settings share an export."""
    exports = {}
    for sample in samples:
        tensors = {name: value for name, value in sample.items() if torch.is_tensor(value)}
        kind = tuple(value.dtype if name in tensors else value for name, value in sample.items())

        def model(*given, sample=sample, names=tuple(tensors)):
            return getattr(torch.ops.opwheel, op)(**{**sample, **dict(zip(names, given))})

        if kind not in exports:
            exports[kind] = export(model, [each.clone() for each in tensors.values()], False)
        yield exports[kind](*tensors.values())


@pytest.mark.parametrize(
    "op", ["nms", "batched_nms", "box_iou", "roi_align", "roi_pool", *SAMPLERS]
)
def test_extreme_input(op):
    # NumPy has no bfloat16.
    pairs = [
        pair
        for pair in BY_NAME[op].extreme()
        if next(iter(pair[0].values())).dtype != torch.bfloat16
    ]
    for results, (_, expected) in zip(run_exported(op, [pair[0] for pair in pairs]), pairs):
        for ours, exact in zip(results, expected):
            exact, rtol = tensor(exact, dtype=torch.float64), RTOL.get(ours.dtype, 0)
            torch.testing.assert_close(ours.double(), exact, rtol=rtol, atol=0, equal_nan=True)


@pytest.mark.parametrize("op", ["roi_align", "deform_conv2d"])
def test_long_sums(op):
    samples = list(BY_NAME[op].long())
    for results, sample in zip(run_exported(op, samples), samples):
        (exact,) = as_tuple(getattr(torch.ops.opwheel, op)(**map_tensors(widened, sample)))
        torch.testing.assert_close(results[0].double(), exact, rtol=1e-5, atol=0)


@each_exporter
def test_huge_boxes_and_empty_maps(dynamo):
    def model(features, boxes):
        return (
            ops.roi_align(features, [boxes], (2, 3), aligned=True),
            ops.roi_align(features, [boxes], 2, sampling_ratio=2),
            ops.roi_pool(features, [boxes], 2),
        )

    rows = [1, 1, 4, 5], [-1e12, -1e12, 1e12, 1e12], [2, 1, 90, 70], [1, 0, 1, 1e15], [0, 0, 2, 2]
    boxes = tensor([*rows, [1e9, 1e9, 3e9, 3e9], [-3e38, 0, 3e38, 3]])
    shapes = (3, 60, 50), (3, 0, 4), (3, 4, 0), (0, 4, 4)
    others = [(torch.randn(1, *shape), boxes) for shape in shapes]
    others[0][0][..., 0, 0] = float("inf")
    assert_exports(model, (torch.randn(1, 3, 5, 6), boxes[::4].clone()), others, dynamo)


@each_exporter
def test_grid_without_bins_is_refused(dynamo):
    inputs = torch.randn(2, 3, 5, 6), torch.zeros(2, 5)
    with pytest.raises(ExportError, match=r"roi_align.*pooled_width must be at least 1, but is 0"):
        export(lambda *each: ops.roi_align(*each, (2, 0)), inputs, dynamo)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
def test_scripted_formats(dtype):
    class Model(torch.nn.Module):
        def forward(self, boxes):
            return ops.box_convert(boxes, "xyxy", "cxcywh"), ops.box_iou(boxes, boxes, "xywh")

    example, other = (torch.randint(1, 9, (count, 4)).to(dtype) for count in (3, 5))
    assert_exports(script(Model()), (example,), [(other,)], False)


@each_exporter
def test_box_functions_on_large_numbers(dynamo):
    def model(integers, floats, labels):
        return (
            [ops.generalized_box_iou(each, each) for each in (integers, floats)],
            [ops.box_iou(each, each, "cxcywh") for each in (integers, floats)],
            [ops.box_convert(integers, "xyxy", fmt) for fmt in ("xywh", "cxcywh")],
            ops.box_area(integers),
            ops.remove_small_boxes(integers, 10),
            ops.clip_boxes_to_image(integers, (7, 12)),
            ops.batched_nms(floats, floats[:, 0], labels, 0.1),
        )

    boxes, labels = tensor([[0, 0, 10, 10], [5, 5, 15, 15], [1, 2, 10, 13]]), ints(0, 1, 0)
    far = boxes + 1_700_000_000_000_000_001, boxes * 1e20, labels + 10**15
    assert_exports(model, (boxes, boxes.float(), labels), [far], dynamo)
