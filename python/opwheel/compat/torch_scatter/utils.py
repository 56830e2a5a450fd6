"""Lines an index up with its values."""

from opwheel.ops._broadcast import broadcast

__all__ = ["broadcast"]
