"""scatter_mul, from its third derivative on."""

from __future__ import annotations

import torch
from torch import Tensor

from .dual import Dual, kept, linear


def _product_of_earlier(factors: Dual, groups: Tensor) -> Dual:
    """Within each run of equal `groups`. It never divides, and so is right at zeros too."""
    positions = torch.arange(groups.size(-1), device=groups.device)

    def back(numbers: Dual, step: int) -> Dual:
        is_in_run = (groups.roll(step, -1) == groups) & (positions >= step)
        return kept(is_in_run, linear(lambda part: part.roll(step, -1), numbers), 1.0)

    products, step = back(factors, 1), 1
    while step < groups.size(-1):
        products, step = products * back(products, step), 2 * step
    return products


def product_of_others_twice(src: Tensor, index: Tensor, dim: int, a: Tensor, b: Tensor) -> Tensor:
    """The derivative along `a` and `b` of the product of the other members of each one's group."""
    before = dim % src.dim() if index.dim() == 1 else 0
    lined_up = [*[1] * before, *index.shape, *[1] * (src.dim() - index.dim() - before)]
    groups, order = index.reshape(lined_up).expand(src.shape).transpose(dim, -1).sort(-1)

    def in_order(part: Tensor) -> Tensor:
        return part.double().transpose(dim, -1).gather(-1, order)

    def flipped(numbers: Dual) -> Dual:
        return linear(lambda part: part.flip(-1), numbers)

    factors = linear(in_order, Dual(Dual(src, a), Dual(b, torch.zeros_like(b))))
    later = flipped(_product_of_earlier(flipped(factors), groups.flip(-1)))
    others = (_product_of_earlier(factors, groups) * later).slope.slope
    return others.gather(-1, order.argsort(-1)).transpose(dim, -1).to(a.dtype)
