"""The k nearest points."""

from opwheel.ops import knn, knn_graph

__all__ = ["knn", "knn_graph"]
