"""METIS, which needs the extra `metis`."""

from opwheel.ops import metis

__all__ = ["metis"]
