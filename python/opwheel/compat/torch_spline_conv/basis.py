"""B-splines at the edges' coordinates."""

from opwheel.ops import spline_basis

__all__ = ["spline_basis"]
