"""Runs TorchScript files in the C++ host, with each fitting library, against recorded outputs.

For each NAME the folder holds NAME.pt, and NAME.npz with the arrays in0, in1, ... and out0, ...
Its manifest.json says under "input_is_list" whether a model takes its inputs as one list.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy
import torch

from opwheel._base.libtorch import imported_torch
from opwheel._base.op_table import CLASS_NAMESPACE
from opwheel._library.catalog import installed_libraries


def recorded_tensors(model: Path, kind: str) -> list[torch.Tensor]:
    """`kind` is "in" or "out"."""
    arrays = numpy.load(model.with_suffix(".npz"))
    return [
        torch.tensor(arrays[key]) for i in range(len(arrays)) if (key := f"{kind}{i}") in arrays
    ]


def check(host: Path, library: Path, model: Path, input_is_list: bool) -> None:
    inputs, expected = recorded_tensors(model, "in"), recorded_tensors(model, "out")
    with tempfile.TemporaryDirectory() as folder:
        given, written = Path(folder, "inputs.pt"), Path(folder, "output.pt")
        torch.save((inputs,) if input_is_list else tuple(inputs), given)
        subprocess.run([host, library, model, given, written], check=True)
        torch.testing.assert_close(torch.load(written), expected, rtol=1e-4, atol=1e-4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", type=Path, required=True)
    parser.add_argument("--dir", type=Path, required=True)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all")
    arguments = parser.parse_args()
    manifest = json.loads((arguments.dir / "manifest.json").read_text())
    libraries = [(x.path, x.binding) for x in installed_libraries() if x.fits(imported_torch())]
    if not libraries:
        parser.error("no installed library fits this torch")
    for library, binding in libraries:
        for name in arguments.names or manifest:
            has_classes = any(x.startswith(CLASS_NAMESPACE) for x in manifest[name].get("ops", ()))
            if has_classes and binding == "stable":
                continue
            model = arguments.dir / f"{name}.pt"
            check(arguments.host, library, model, manifest[name]["input_is_list"])
            print(f"ok   {name} in the C++ host, torch {torch.__version__}, {library.name}")


if __name__ == "__main__":
    main()
