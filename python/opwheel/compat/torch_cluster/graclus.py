"""Greedy matching."""

from opwheel.ops import graclus_cluster

__all__ = ["graclus_cluster"]
