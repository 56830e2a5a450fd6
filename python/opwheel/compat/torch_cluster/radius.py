"""The points within a distance."""

from opwheel.ops import radius, radius_graph

__all__ = ["radius", "radius_graph"]
