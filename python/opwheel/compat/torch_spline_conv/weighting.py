"""Features times the weights that the splines pick."""

from opwheel.ops import spline_weighting

__all__ = ["spline_weighting"]
