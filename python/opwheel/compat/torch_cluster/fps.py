"""Farthest point sampling."""

from opwheel.ops import fps

__all__ = ["fps"]
