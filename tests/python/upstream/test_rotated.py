"""Rotated boxes against torchvision 0.29, in a process of its own. Needs --oracle."""

import torch

from contract.box_cases import greedy, rotated
from opwheel import ops


def test_ious_and_nms_match(ask_oracle):
    boxes = [rotated(torch.float64, torch.rand(150) * 720 - 360, extent) for extent in (5, 30, 90)]
    calls = [("torchvision::box_iou_rotated", [each, each]) for each in boxes]
    for each, (expected, _) in zip(boxes, ask_oracle(calls, ["torchvision"])):
        torch.testing.assert_close(
            torch.ops.torchvision.box_iou_rotated(each, each).float(), expected
        )
        scores = torch.rand(len(each))
        assert torch.equal(ops.nms_rotated(each, scores, 0.3), greedy(expected > 0.3, scores))


def test_box_iou_takes_the_rotated_formats(ask_oracle):
    boxes = rotated(torch.float64, torch.rand(40) * 360)
    calls = [
        [*ops.box_convert(boxes, "cxcywhr", fmt).split(20), fmt]
        for fmt in ("cxcywhr", "xywhr", "xyxyxyxy")
    ]
    answers = ask_oracle([("torchvision.ops.box_iou", call) for call in calls], ["torchvision"])
    for call, (expected, _) in zip(calls, answers):
        torch.testing.assert_close(ops.box_iou(*call).float(), expected.float())
