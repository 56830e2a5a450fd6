"""opwheel's ops in standard ONNX operators.

A lowering gets the Graph and every argument of the op's schema, by position. A number is a Python
number where it is constant, and a scalar Value where the model computes it.

Note [What onnxruntime can run]
It has few kernels for the 16-bit floats, small integers and bool, so lowerings compute in the dtype
that our kernels do. Its ScatterND races on equal indices, so they use ScatterElements.
"""

from . import (  # noqa: F401
    boxes,
    deform_attention,
    deform_conv2d,
    dense,
    edges,
    masks,
    old_calls,
    points,
    roi,
    roi_rotated,
    scatter,
    sparse,
    spline,
)
from .arrays import LOWERINGS

# ScatterElements gained its min and max here.
LOWEST_OPSET = 18

__all__ = ["LOWERINGS", "LOWEST_OPSET"]
