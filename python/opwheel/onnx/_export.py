"""Runs torch's exporters with our translations."""

from __future__ import annotations

import os
import shutil
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import onnx
import torch
from torch.utils._pytree import tree_map_only

from .._torch.fakes import supports_compilers
from .._torch.loader import load_ops
from ._catalog import USER_FUNCTIONS, ExportError, Form
from ._interception import Faults, OpCalls
from ._lowerings import LOWEST_OPSET
from ._models import all_distinct, in_signature_order, loaded, split_arguments
from ._patching import patch
from ._torchscript import as_symbolic_method, register_symbolics
from ._upstream import keep_counts_dynamic
from ._verify import check_is_valid
from ._verify import verify as verify_file

# torch's exporters keep global state, and so do the patches below.
_lock = threading.RLock()


def _ours_among_causes(error: BaseException | None) -> ExportError | None:
    while error is not None and not isinstance(error, ExportError):
        error = error.__cause__
    return error


@contextmanager
def translations(
    opset_version: int | None = None, *, native: bool = False
) -> Iterator[dict[Any, Any]]:
    """Within this, plain torch.onnx.export knows opwheel's ops and those that were registered.

    The dynamo exporter also needs what this gives, as its `custom_translation_table`.

    Args:
        opset_version: The one given to the dynamo exporter, if any.
        native: As for `export`.
    """
    load_ops()
    if (opset_version or 0) > onnx.defs.onnx_opset_version():
        raise ExportError(
            f"opset_version is {opset_version}, but ONNX ends at {onnx.defs.onnx_opset_version()}"
        )
    with _lock, ExitStack() as undo:
        patch(undo, Form, "is_native", native)
        keep_counts_dynamic(undo)
        register_symbolics(undo)
        for function, translation in USER_FUNCTIONS.items():
            patch(undo, function, "symbolic", as_symbolic_method(function, translation))
        table: dict[Any, Any] = {}
        faults, call_op = Faults(), None
        if supports_compilers():
            from ._dynamo import translation_table
            from ._stand_ins import StandIns, stand_in_op, translate_stand_in

            stand_ins = StandIns(max(opset_version or 0, LOWEST_OPSET), undo, faults)
            stand_ins.replace_forwards()
            table = {**translation_table(opset_version), stand_in_op(): translate_stand_in}
            call_op = stand_ins.call_op
        try:
            with OpCalls(faults, call_op):
                yield table
        except Exception as error:
            # The dynamo exporter buries an error under pages of advice.
            ours = faults.certain[0] if faults.certain else _ours_among_causes(error)
            if ours is not None:
                raise ours from ours.__cause__
            if faults.likely:
                raise faults.likely[0] from error
            raise
        if faults.certain:
            raise faults.certain[0]


def _is_script(model: Any) -> bool:
    return isinstance(model, (torch.jit.ScriptModule, torch.jit.ScriptFunction))


def _takes_dynamo(model: Any, dynamo: bool | None) -> bool:
    if _is_script(model):
        return False
    if isinstance(model, torch.export.ExportedProgram):
        dynamo = True
    if dynamo and not supports_compilers():
        raise ExportError(
            f"The dynamo exporter needs torch 2.10 or later, but this is {torch.__version__}. "
            "Pass a module and dynamo=False"
        )
    return supports_compilers() if dynamo is None else dynamo


@contextmanager
def _kept_if_valid(destination: Any) -> Iterator[str]:
    """Gives the path to write to. The older exporter can write a file that nothing loads."""
    path = Path(destination) if isinstance(destination, (str, os.PathLike)) else None
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, path.name if path else "model.onnx")
        yield os.fspath(draft)
        check_is_valid(draft)
        # Large weights lie beside it.
        files = list(draft.parent.iterdir())
        if path:
            # Not moved, which would replace a link or a device with a new file.
            for file in files:
                shutil.copyfile(file, path.parent / file.name)
        elif len(files) > 1:
            raise ExportError("A model of more than 2 GB needs a path, and not an open file")
        else:
            with draft.open("rb") as source:
                shutil.copyfileobj(source, destination)


def export(
    model: Any,
    args: Any = (),
    path: Any = None,
    *,
    dynamo: bool | None = None,
    verify: bool = False,
    native: bool = False,
    **options: Any,
) -> Any:
    """torch.onnx.export, for models that use opwheel's ops or the upstream names for them.

    Args:
        model: A module, an ExportedProgram, a TorchScript module or function, or the path of a
            TorchScript file.
        args: Example arguments.
        path: Where the ONNX file goes; torch calls this `f`, which works too.
        dynamo: Which exporter. By default the dynamo one, from torch 2.10 on. TorchScript always
            takes the older one.
        verify: Run the export in onnxruntime, and compare it with the model. See `verify`.
        native: Write each op as one node of our own domain, which runs our kernel. onnxruntime
            then needs the library of `library_path`.
        options: Any other argument of torch.onnx.export.

    Returns:
        What torch.onnx.export does: an ONNXProgram from the dynamo exporter, and else None.

    Raises:
        ExportError: An op or the opset cannot be exported, or the results differ.
    """
    if path is None:
        path = options.pop("f", None)
    model = loaded(model)
    dynamo = _takes_dynamo(model, dynamo)
    if not dynamo and path is None:
        raise TypeError("opwheel.onnx.export: the TorchScript exporter needs a path")
    if options.get("opset_version") is None and not supports_compilers():
        options["opset_version"] = LOWEST_OPSET
    if verify and not dynamo and not options.get("export_params", True):
        raise TypeError("opwheel.onnx.export: verify needs export_params, or the dynamo exporter")
    args, options["kwargs"] = all_distinct((args, options.get("kwargs")))
    # The older exporter runs the model, which may write to its arguments.
    examples = tree_map_only(torch.Tensor, torch.clone, (args, options["kwargs"])) if verify else ()
    opset = options.get("opset_version")
    with translations(opset, native=native) as table, warnings.catch_warnings():
        if dynamo:
            own = options.get("custom_translation_table") or {}
            options["custom_translation_table"] = {**table, **own}
        else:
            warnings.filterwarnings("ignore", "You are using the legacy TorchScript-based")
        # The exporter runs a script, which with torch_sparse may lack what gradients need.
        needs_gradients = torch.is_grad_enabled() and not _is_script(model)
        destination = nullcontext(path) if dynamo else _kept_if_valid(path)
        with torch.set_grad_enabled(needs_gradients), destination as target:
            program = torch.onnx.export(model, args, target, dynamo=dynamo, **options)
    if verify:
        exported = path if options.get("export_params", True) else None
        args, kwargs = split_arguments(model, *examples)
        kwargs = kwargs if dynamo else in_signature_order(model, kwargs)
        names = options.get("input_names")
        verify_file(model, (*args, kwargs), exported or program, input_names=names)
    return program
