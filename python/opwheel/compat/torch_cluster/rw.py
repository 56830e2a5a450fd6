"""Random walks."""

from opwheel.ops import random_walk

__all__ = ["random_walk"]
