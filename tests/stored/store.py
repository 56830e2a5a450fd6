"""Stores what a user could, with the installed opwheel: `python -m stored.store FOLDER`, in tests/.

Run it once for a new format. The files of a released one never change.
"""

import importlib
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy
import torch

from opwheel import ops
from support import torchscript
from support.function_calls import FUNCTIONS, calls_of
from support.growing_inputs import image, rois

RANDOM = {"graclus_cluster", "random_walk"}


def one_call_of(name):
    call = calls_of(name, 4)[1 if name == "fps" else 0]
    return ((), call) if isinstance(call, dict) else (call, {})


def model_of_every_function(folder):
    """TorchScript needs source, so this writes some."""
    inputs, lines = [], []

    def spelled(value):
        if not torch.is_tensor(value):
            return repr(value)
        inputs.append(value)
        return f"inputs[{len(inputs) - 1}]"

    for name in sorted(set(FUNCTIONS) - RANDOM):
        given, named = one_call_of(name)
        words = [*map(spelled, given), *(f"{key}={spelled(each)}" for key, each in named.items())]
        call = f"ops.{name}({', '.join(words)})"
        is_pair = isinstance(getattr(ops, name)(*given, **named), tuple)
        lines += [f"{call}[0]", f"{call}[1]"] if is_pair else [call]
    (folder / "every_function.py").write_text(
        "from typing import List\nimport torch\nfrom opwheel import ops\n"
        "class Model(torch.nn.Module):\n"
        "    def forward(self, inputs: List[torch.Tensor]):\n"
        # The release could not trace it.
        "        results = [" + ", ".join(each for each in lines if "spspmm" not in each) + "]\n"
        "        return results\n"
    )
    sys.path.insert(0, str(folder))
    return importlib.import_module("every_function").Model(), inputs


def gradients(model, inputs):
    leaves = [each.detach().requires_grad_(each.is_floating_point()) for each in inputs]
    loss = sum(each.sin().sum() for each in model(leaves) if each.requires_grad)
    found = torch.autograd.grad(loss, [x for x in leaves if x.requires_grad], allow_unused=True)
    return [each for each in found if each is not None]


def layers():
    return torch.nn.ModuleDict(
        dict(
            roi_align=ops.RoIAlign((2, 3), 0.5, 2, True),
            roi_pool=ops.RoIPool(2, 0.5),
            ps_roi_align=ops.PSRoIAlign(2, 0.5, -1),
            ps_roi_pool=ops.PSRoIPool(2, 0.5),
            deform=ops.DeformConv2d(8, 4, 3, padding=1, groups=2),
        )
    )


def apply_layers(model, features, boxes, offset):
    return [layer(features, offset if key == "deform" else boxes) for key, layer in model.items()]


def save_program(model, inputs, path):
    program = torch.export.export(model, (inputs,))
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)
        node.meta.pop("from_node", None)
    torch.export.save(program, path)


def pack(path):
    """Small, and without the debugging records, which name the files of this machine."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            if not name.endswith(".debug_pkl"):
                archive.writestr(name, content)


def main(folder):
    from torch.fx.experimental.proxy_tensor import make_fx  # which older torch lacks

    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        model, inputs = model_of_every_function(Path(scratch))
        torchscript.save(torchscript.script(model), str(folder / "scripted.pt"))
        torchscript.save(torchscript.trace(model, (inputs,)), str(folder / "traced.pt"))
        save_program(model, inputs, folder / "exported.pt2")
        # This one names the ops of the backward passes.
        backward = make_fx(lambda each: gradients(model, each))(inputs)
        save_program(backward, inputs, folder / "gradients.pt2")
    stack, layer_inputs = layers(), [image(4), rois(3), image(4, 18)]
    torch.save(stack, folder / "layers.pt")
    for path in folder.glob("*.pt*"):
        pack(path)
    values = dict(
        inputs=inputs,
        results=model(inputs),
        gradients=gradients(model, inputs),
        layer_inputs=layer_inputs,
        layer_results=apply_layers(stack, *layer_inputs),
    )
    arrays = {
        f"{key}.{i}": each.detach().numpy() for key in values for i, each in enumerate(values[key])
    }
    numpy.savez_compressed(folder / "values.npz", **arrays)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
