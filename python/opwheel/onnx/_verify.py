"""Compares an ONNX file, in onnxruntime, with the model that it was made from."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from .._library.for_onnxruntime import library_path
from ._catalog import ExportError
from ._models import loaded, possible_inputs, split_arguments

_TOLERANCES = {torch.float64: 1e-7, torch.float32: 1e-4, torch.float16: 1e-2}


def _quiet_runtime() -> Any:
    """From 1.29 on, it would report the name and hashes of the user's model to its maker."""
    # It reads the variable as it starts. The call is for one that has started before.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def _session(exported: Any) -> Any:
    onnxruntime = _quiet_runtime()
    if hasattr(exported, "model_proto"):
        exported = exported.model_proto.SerializeToString()
    elif hasattr(exported, "getvalue"):
        exported = exported.getvalue()
    elif not isinstance(exported, (str, bytes, os.PathLike)):
        exported.flush()
        exported = exported.name
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # errors are raised
    options.register_custom_ops_library(library_path())
    return onnxruntime.InferenceSession(exported, options, providers=["CPUExecutionProvider"])


def check_is_valid(path: os.PathLike[str]) -> None:
    """An operator, dtype or opset that onnxruntime lacks is no fault: another runtime may not."""
    try:
        _session(path)
    except Exception as error:
        if re.search("invalid model|InferenceError|InlineIfSubgraph", str(error)):
            reason = str(error).rpartition("failed:")[2]
            raise ExportError(f"The TorchScript exporter made an invalid graph: {reason}") from None


def _feed(
    inputs: list[Any], arguments: list[list[Any]], names: Sequence[str], kwargs: dict[str, Any]
) -> dict[str, Any]:
    """Only the older exporter makes inputs of numbers, and it drops an input that is not used."""
    ways = [
        [leaf for leaf in tree_leaves(each) if isinstance(leaf, kinds)]
        for each in arguments
        for kinds in (torch.Tensor, (torch.Tensor, int, float))
    ]
    if not all(each.name in names for each in inputs):
        names = [each.name for each in inputs]
    leaves = next((way for way in ways if len(way) == len(names)), None)
    if leaves is None:
        raise ExportError(
            f"Cannot verify the export: its inputs are {[each.name for each in inputs]}, but the "
            f"arguments hold {len(ways[0])} tensors. Give input_names, with a name for each"
        )
    feed = {}
    for declared in inputs:
        leaf = kwargs.get(declared.name, leaves[names.index(declared.name)])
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
            modes = {each: getattr(each, "training", False) for each in model.modules()}
            if any(modes.values()):
                # Undone last first, so that each parent comes before its children.
                for module, is_training in reversed(modes.items()):
                    undo.callback(module.train, is_training)
                model.eval()
        leaves = tree_leaves(model(*args, **kwargs))
    numbers = (torch.Tensor, int, float)
    return [torch.as_tensor(leaf).cpu() for leaf in leaves if isinstance(leaf, numbers)]


def _compare(
    actual: torch.Tensor, expected: torch.Tensor, rtol: float | None, atol: float | None
) -> None:
    expected = torch.view_as_real(expected) if expected.is_complex() else expected
    if expected.is_floating_point() and expected.numel() > 0:
        default = _TOLERANCES[expected.dtype]
        largest = float(expected.nan_to_num(0, 0, 0).abs().max())
        rtol = default if rtol is None else rtol
        atol = default * min(largest, 1) if atol is None else atol
    else:
        rtol = atol = 0
    torch.testing.assert_close(actual, expected, rtol=rtol, atol=atol, equal_nan=True)


def verify(
    model: Any,
    args: Any,
    path: Any,
    *,
    kwargs: dict[str, Any] | None = None,
    input_names: Sequence[str] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> None:
    """Run an export in onnxruntime and the model in eval mode, and compare their results.

    Integers must be equal. For floats, both tolerances are by default 1e-7 in float64, 1e-4 in
    float32 and 1e-2 in float16; the absolute one shrinks with a result that is all below 1.

    Args:
        model: As for `export`.
        args: The arguments, which need not be those of the export.
        path: The ONNX file, or an ONNXProgram.
        kwargs: The keyword arguments, in the order of the file's inputs.
        input_names: Those of the export. They are needed if the model leaves an argument unused.
        rtol: The relative tolerance.
        atol: The absolute one.

    Raises:
        ExportError: onnxruntime cannot run the file, or a result differs.
    """
    model = loaded(model)
    args, kwargs = split_arguments(model, args, kwargs)
    generator = torch.get_rng_state()
    expected = _run_model(model, args, kwargs)
    is_random = not torch.equal(generator, torch.get_rng_state())
    arguments = possible_inputs(model, args, kwargs)
    try:
        session = _session(path)
        feed = _feed(session.get_inputs(), arguments, input_names or [], kwargs)
        actual = session.run(None, feed)
    except ExportError:
        raise
    except Exception as error:
        raise ExportError(f"onnxruntime cannot run the export: {error}") from error
    arrays = tree_leaves(actual)
    if len(arrays) != len(expected):
        raise ExportError(f"The export has {len(arrays)} results, but the model {len(expected)}")
    for number, (array, wanted) in enumerate(zip(arrays, expected)):
        try:
            _compare(torch.from_numpy(array), wanted, rtol, atol)
        except AssertionError as error:
            hint = "\nThe model draws random numbers, as fps does by default." * is_random
            raise ExportError(
                f"Result {number} of the export is not the model's: {error}{hint}"
            ) from None
