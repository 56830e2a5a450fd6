"""Non-maximum suppression."""

import torch
from torch import Tensor


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """Drop each box whose IoU with a better, kept box is above `iou_threshold`.

    Args:
        boxes: [N, 4] as x1, y1, x2, y2.
        scores: [N]. Ties keep their order, and NaN ranks first.
        iou_threshold: An IoU equal to it does not suppress.

    Returns:
        The int64 positions of the kept boxes, best first.
    """
    return torch.ops.opwheel.nms(boxes, scores, iou_threshold)


def batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Tensor:
    """`nms` in which only boxes with the same value in `idxs`, [N], suppress each other."""
    return torch.ops.opwheel.batched_nms(boxes, scores, idxs, iou_threshold)


def nms_rotated(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """`nms` for boxes [N, 5] as `box_iou_rotated` takes them: cx, cy, width, height, degrees."""
    return torch.ops.opwheel.nms_rotated(boxes, scores, iou_threshold)
