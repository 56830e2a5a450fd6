"""The nearest point."""

from opwheel.ops import nearest

__all__ = ["nearest"]
