"""Times both forms of an ONNX export beside eager."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator, Sequence

import onnxruntime
import torch
from torch import Tensor

import opwheel.onnx
from report import Report, figure, heading, line, times
from timing import TURNS, alone
from workloads.exported import LAYERS, Layer
from workloads.workload import Call

# The native form's least share of eager's speed.
GOAL = 0.75
_EXPORTED_SIZE = 48
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def _exported(layer: Layer, model: torch.nn.Module, inputs: Sequence[Tensor], native: bool) -> Call:
    example = layer.inputs(_EXPORTED_SIZE)
    sizes = [{0: torch.export.Dim.AUTO} for _ in example]
    program = opwheel.onnx.export(
        model, example, dynamic_shapes=sizes, native=native, verbose=False
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.register_custom_ops_library(opwheel.onnx.library_path())
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString(), options)
    feed = {declared.name: x.numpy() for declared, x in zip(session.get_inputs(), inputs)}
    return lambda: torch.from_numpy(session.run(None, feed)[0])


def _row(report: Report, layer: Layer) -> str:
    torch.manual_seed(0)
    model, inputs = layer.model().eval().requires_grad_(False), layer.inputs(layer.size)
    forms = [_exported(layer, model, inputs, native) for native in (True, False)]
    for form in forms:
        torch.testing.assert_close(form(), model(*inputs), rtol=1e-4, atol=1e-4)
    turns = [(alone(lambda: model(*inputs)), alone(forms[0])) for _ in range(TURNS)]
    eager, native = (sorted(each)[TURNS // 2] for each in zip(*turns))
    standard = alone(forms[1])
    if eager / native < GOAL:
        report.shortfalls.append(f"{layer.name}: {eager / native:.2f}x, against a goal of {GOAL}x")
    cells = [cell for each in (native, standard) for cell in (figure(each), times(eager / each))]
    return line(layer.name, figure(eager), *cells)


def both_forms(report: Report) -> Iterator[str]:
    # The runtime keeps its memory between runs. Else only eager would pay for fresh pages.
    ctypes.CDLL(None).mallopt(_M_MMAP_MAX, 0)
    ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    yield f"onnxruntime {onnxruntime.__version__}. A ratio is eager's time over that form's.\n"
    yield from heading("Layer", "Eager, ms", "Native, ms", "Ratio", "Standard, ms", "Ratio")
    yield from (_row(report, layer) for layer in LAYERS)
