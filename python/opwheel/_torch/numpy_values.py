"""NumPy's scalars and arrays, where a function takes plain numbers."""

from typing import Any

from .compiling import is_compiling


def as_plain(value: Any) -> Any:
    """For torch.tensor, which in torch 2.7 refuses the bools of a newer NumPy."""
    if isinstance(value, (list, tuple)):
        return [as_plain(each) for each in value]
    # A compiler sees tensors in their place, and cannot list those.
    return value.tolist() if hasattr(value, "tolist") and not is_compiling() else value
