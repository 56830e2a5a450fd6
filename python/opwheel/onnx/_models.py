"""The forms in which a model and its arguments may be given."""

from __future__ import annotations

import inspect
import os
from typing import Any

from .._loader import load_ops_and_aliases


def loaded(model: Any) -> Any:
    """Reads a path as a TorchScript file."""
    if not isinstance(model, (str, os.PathLike)):
        return model
    from torch.jit._serialization import load  # not public from torch 2.16

    load_ops_and_aliases()
    return load(os.fspath(model), map_location="cpu")


def in_signature_order(model: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    """The order that the TorchScript exporter gives their inputs."""
    try:
        names = list(inspect.signature(model.forward).parameters)
    except (AttributeError, ValueError):
        return kwargs
    return {**{name: kwargs[name] for name in names if name in kwargs}, **kwargs}
