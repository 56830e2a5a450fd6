"""The derivatives that have no kernel, which formulas call as `python.f`.

They are plain torch code and our own ops, so their derivatives of any order follow.
"""

from __future__ import annotations

from typing import Any, Callable

from ..table import compose, fragment, is_defined
from ..untraced import untraced
from .boxes import iou_curvature, iou_tangent
from .pixels import read_pixels
from .products import product_of_others_twice

_NAMESPACE = "opwheel_python"
_PAIRS = "Tensor boxes1, Tensor boxes2, Tensor? along1, Tensor? along2"
_SIGNATURES: dict[Callable[..., Any], str] = {
    iou_tangent: f"({_PAIRS}) -> Tensor",
    iou_curvature: f"(Tensor out_grad, {_PAIRS}) -> (Tensor, Tensor)",
    read_pixels: "(Tensor input, Tensor rois, Tensor argmax) -> Tensor",
    product_of_others_twice: "(Tensor src, Tensor index, int dim, Tensor a, Tensor b) -> Tensor",
}


def define_composites() -> None:
    for function, signature in _SIGNATURES.items():
        # Another copy of this package may have been first.
        if not is_defined(f"{_NAMESPACE}::{function.__name__}"):
            library = fragment(_NAMESPACE, "DEF")
            compose(library, library.define(function.__name__ + signature), untraced(function))
