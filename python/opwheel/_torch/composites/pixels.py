"""roi_pool with its winners fixed."""

from __future__ import annotations

import torch
from torch import Tensor


def read_pixels(input: Tensor, rois: Tensor, argmax: Tensor) -> Tensor:
    """The pixel that each bin's `argmax` names, or 0 for an empty bin."""
    _, channels, height, width = input.shape
    # Rounded as the kernels read it.
    images = rois[:, 0].to(torch.promote_types(input.dtype, torch.float32)).long()
    planes = images[:, None] * channels + torch.arange(channels, device=input.device)
    places = torch.where(argmax < 0, 0, 1 + planes[:, :, None, None] * (height * width) + argmax)
    pixels = torch.cat([input.new_zeros(1), input.flatten()])
    # Unlike that of torch's indexing, the gradient of this does not depend on the threads.
    return torch.ops.opwheel._gather(pixels, places.flatten(), 0, None, False).view(places.shape)
