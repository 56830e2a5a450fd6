"""The forms in which a model and its arguments may be given."""

from __future__ import annotations

import inspect
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from .._base.model_files import Kind, kind_of
from .._torch.load_model import open_model
from ._catalog import ExportError


def loaded(model: Any) -> Any:
    """Reads a path as a TorchScript file."""
    if not isinstance(model, (str, os.PathLike)):
        return model
    if kind_of(Path(model)) is not Kind.SCRIPT:
        raise ExportError(f"{model} is a .pt2 file. Pass what torch.export.load gives for it")
    return open_model(Path(model), "cpu")


def all_distinct(arguments: Any) -> Any:
    """An exporter would make one input of a tensor that is given twice."""
    seen: set[int] = set()

    def own(tensor: torch.Tensor) -> torch.Tensor:
        is_repeated = id(tensor) in seen
        seen.add(id(tensor))
        return tensor.detach().clone() if is_repeated else tensor

    return tree_map_only(torch.Tensor, own, arguments)


def split_arguments(model: Any, args: Any, kwargs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """As torch.onnx.export reads them: a dict at the end of `args` holds keywords."""
    args = tuple(args) if isinstance(args, (tuple, list)) else (args,)
    if isinstance(model, torch.export.ExportedProgram) and not args and not kwargs:
        return model.example_inputs
    if not kwargs and args and isinstance(args[-1], dict):
        return args[:-1], args[-1]
    return args, kwargs or {}


def in_signature_order(model: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    """The older exporter orders their inputs so. The dynamo one takes them as given."""
    try:
        names = list(inspect.signature(model.forward).parameters)
    except (AttributeError, ValueError):
        return kwargs
    return {**{name: kwargs[name] for name in names if name in kwargs}, **kwargs}


def possible_inputs(model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[list[Any]]:
    """The arguments as given, and with their defaults, which the older exporter takes too."""
    ways = [[*args, *kwargs.values()]]
    with suppress(AttributeError, ValueError):
        bound = inspect.signature(model.forward).bind(*args, **kwargs)
        bound.apply_defaults()
        ways.append(list(bound.arguments.values()))
    return ways
