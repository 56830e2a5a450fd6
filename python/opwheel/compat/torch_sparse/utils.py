"""Small helpers that other packages import."""

from typing import Any, Final

from opwheel.ops import index_sort

__all__ = ["Final", "index_sort", "is_scalar"]


def is_scalar(other: Any) -> bool:
    return isinstance(other, (int, float))
