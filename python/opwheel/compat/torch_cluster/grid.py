"""Clusters by voxel."""

from opwheel.ops import grid_cluster

__all__ = ["grid_cluster"]
