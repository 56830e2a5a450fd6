"""Softmax within groups."""

from opwheel.ops import scatter_log_softmax, scatter_softmax

__all__ = ["scatter_log_softmax", "scatter_softmax"]
