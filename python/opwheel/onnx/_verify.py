"""Compares an ONNX file, in onnxruntime, with the model that it was made from."""

from __future__ import annotations

import inspect
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import Any

import numpy
import onnxruntime
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from ._catalog import ExportError
from ._models import loaded

_TOLERANCES = {torch.float64: 1e-7, torch.float32: 1e-4, torch.float16: 1e-2}


def _session(exported: Any) -> Any:
    if hasattr(exported, "model_proto"):
        exported = exported.model_proto.SerializeToString()
    elif hasattr(exported, "getvalue"):
        exported = exported.getvalue()
    elif not isinstance(exported, (str, bytes, os.PathLike)):
        exported.flush()
        exported = exported.name
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # errors are raised
    return onnxruntime.InferenceSession(exported, options, providers=["CPUExecutionProvider"])


def _ways_to_flatten(
    model: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> Iterator[list[Any]]:
    """The TorchScript exporter also makes inputs of numbers, and of default arguments."""
    ways = [[*args, *kwargs.values()]]
    with suppress(AttributeError, TypeError, ValueError):
        bound = inspect.signature(model.forward).bind(*args, **kwargs)
        bound.apply_defaults()
        ways.append(list(bound.arguments.values()))
    for leaves in map(tree_leaves, ways):
        yield [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        yield [leaf for leaf in leaves if isinstance(leaf, (torch.Tensor, int, float))]


def _feed(session: Any, model: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    inputs, ways = session.get_inputs(), list(_ways_to_flatten(model, args, kwargs))
    leaves = next((way for way in ways if len(way) == len(inputs)), None)
    if leaves is None:
        raise ExportError(
            f"Cannot verify the export: its inputs are {[each.name for each in inputs]}, but the "
            f"arguments hold {len(ways[0])} tensors. Leave out any that the model does not use"
        )
    feed = {}
    for declared, leaf in zip(inputs, leaves):
        leaf = kwargs.get(declared.name, leaf)
        is_single = isinstance(leaf, float) and declared.type == "tensor(float)"
        array = leaf.numpy(force=True) if isinstance(leaf, torch.Tensor) else leaf
        feed[declared.name] = numpy.asarray(array, numpy.float32 if is_single else None)
    return feed


def _run_model(model: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[torch.Tensor]:
    args, kwargs = tree_map_only(torch.Tensor, torch.clone, (args, kwargs))
    with ExitStack() as undo, torch.no_grad():
        if isinstance(model, torch.export.ExportedProgram):
            model = model.module()
        elif isinstance(model, torch.nn.Module):
            for module in model.modules():
                if getattr(module, "training", False):
                    undo.callback(setattr, module, "training", True)
                    module.training = False
        leaves = tree_leaves(model(*args, **kwargs))
    numbers = (torch.Tensor, int, float)
    return [torch.as_tensor(leaf).cpu() for leaf in leaves if isinstance(leaf, numbers)]


def verify(
    model: Any,
    args: Any,
    path: Any,
    *,
    kwargs: dict[str, Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> None:
    """Run an export in onnxruntime and the model in eval mode, and compare their results.

    Integers must be equal. For floats, both tolerances are by default 1e-7 in float64, 1e-4 in
    float32 and 1e-2 in float16.

    Args:
        model: As for `export`.
        args: The arguments, which need not be those of the export.
        path: The ONNX file, or an ONNXProgram.
        kwargs: The keyword arguments.
        rtol: The relative tolerance.
        atol: The absolute one.

    Raises:
        ExportError: onnxruntime cannot run the file, or a result differs.
    """
    args, kwargs = (args,) if isinstance(args, torch.Tensor) else tuple(args), kwargs or {}
    model = loaded(model)
    expected = _run_model(model, args, kwargs)
    try:
        session = _session(path)
        actual = session.run(None, _feed(session, model, args, kwargs))
    except ExportError:
        raise
    except Exception as error:
        raise ExportError(f"onnxruntime cannot run the export: {error}") from error
    arrays = tree_leaves(actual)
    if len(arrays) != len(expected):
        raise ExportError(f"The export has {len(arrays)} results, but the model {len(expected)}")
    for number, (array, wanted) in enumerate(zip(arrays, expected)):
        default = _TOLERANCES.get(wanted.dtype, 0)
        try:
            torch.testing.assert_close(
                torch.from_numpy(array),
                wanted,
                rtol=default if rtol is None or not default else rtol,
                atol=default if atol is None or not default else atol,
                equal_nan=True,
            )
        except AssertionError as error:
            raise ExportError(
                f"Result {number} of the export is not the model's: {error}"
            ) from None
