"""Opens a model file of any kind, by whatever means this torch has."""

from __future__ import annotations

import io
import os
import re
import shutil
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch.jit._serialization import load as load_torchscript  # not public from torch 2.16

from .._base.errors import OpwheelError
from .._base.model_files import Kind, kind_of
from .fakes import supports_compilers
from .loader import load_ops_and_aliases

# Up to torch_cluster 1.5.7 it gave the nodes alone, for the arguments that it takes today.
_OLD_WALK = re.compile(rb"^( *(?:\w+ =|return) ops\.torch_cluster\.random_walk\(.*\))$", re.M)


def _with_present_walks(path: Path) -> str | io.BytesIO:
    if not zipfile.is_zipfile(path):
        return os.fspath(path)
    with zipfile.ZipFile(path) as archive:
        code = {name: archive.read(name) for name in archive.namelist() if name.endswith(".py")}
        if not any(map(_OLD_WALK.search, code.values())):
            return os.fspath(path)
        mended = io.BytesIO()
        with zipfile.ZipFile(mended, "w") as copy:
            for name in archive.namelist():
                with archive.open(name) as old, copy.open(name, "w", force_zip64=True) as new:
                    if name in code:
                        new.write(_OLD_WALK.sub(rb"\1[0]", code[name]))
                    else:
                        shutil.copyfileobj(old, new)
    mended.seek(0)
    return mended


def open_model(path: Path, device: str | torch.device | None) -> Any:
    load_ops_and_aliases()
    kind = kind_of(path)
    if kind is Kind.SCRIPT:
        return load_torchscript(_with_present_walks(path), map_location=device)
    if not supports_compilers():
        raise OpwheelError(
            f"{path} is a .pt2 file, so needs torch 2.10 or later, but this is {torch.__version__}"
        )
    if kind is Kind.EXPORTED:
        from torch.export.passes import move_to_device_pass

        with path.open("rb") as file:
            program = torch.export.load(file)
        return (program if device is None else move_to_device_pass(program, device)).module()
    if device is not None:
        raise OpwheelError(f"{path} is compiled for one device, but device is {device}")
    # torch 2.10's loader uses the second without importing it.
    from torch._inductor import aoti_load_package, codecache  # noqa: F401

    # Else the compiled code would trust each input's dtype, sizes and strides.
    os.environ.setdefault("AOTI_RUNTIME_CHECK_INPUTS", "1")
    with path.open("rb") as file:
        return aoti_load_package(os.fspath(path) if path.suffix == ".pt2" else file)
