"""Turns a detector's small masks into masks of the image."""

import torch
from torch import Tensor

from ._sizes import Size, as_pair


def paste_masks(masks: Tensor, boxes: Tensor, image_size: Size, padding: int = 1) -> Tensor:
    """Resize each mask to its box, in an image of zeros, as torchvision's detectors do.

    Args:
        masks: [K, 1, h, w].
        boxes: [K, 4] as x1, y1, x2, y2, in pixels. They may reach past the image.
        image_size: Its height and width.
        padding: Zeros around each mask, which soften its edge. The box grows to match.

    Returns:
        [K, 1, height, width], in the dtype of `masks`.
    """
    height, width = as_pair("paste_masks", "image_size", image_size)
    return torch.ops.opwheel.paste_masks(masks, boxes, height, width, padding)
