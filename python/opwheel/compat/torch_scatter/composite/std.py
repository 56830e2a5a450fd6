"""The spread of groups."""

from opwheel.ops import scatter_std

__all__ = ["scatter_std"]
