"""log(sum(exp)) of groups."""

from opwheel.ops import scatter_logsumexp

__all__ = ["scatter_logsumexp"]
