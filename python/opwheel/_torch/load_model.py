"""Opens a model file of any kind, by whatever means this torch has."""

from __future__ import annotations

import io
import os
import re
import shutil
import sys
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch.jit._serialization import load as load_torchscript  # not public from torch 2.16

from .._base.errors import OpwheelError
from .._base.model_calls import EARLIER_ALIGNMENT, LATER_ALIGNMENT
from .._base.model_files import Kind, kind_of
from .._base.op_table import CLASS_NAMESPACE, CLASSES
from .fakes import supports_compilers
from .loader import load_classes, load_ops_and_aliases

# Up to torch_cluster 1.5.7 it gave the nodes alone, for the arguments that it takes today.
_OLD_WALK = re.compile(rb"^( *(?:\w+ =|return) ops\.torch_cluster\.random_walk\(.*\))$", re.M)
# Each pattern in a file's code, and what takes its place.
_REPAIRS = {
    _OLD_WALK: rb"\1[0]",
    # The same score for every class. An installed torchaudio may have given all of log_probs.
    LATER_ALIGNMENT: rb"\g<0>\1if torch.eq(torch.dim(\3), 2):\n"
    rb"\1  \3 = torch.expand(torch.unsqueeze(\3, 2), [-1, -1, int(torch.max(\2)) + 1])\n",
}
_BESIDE_TORCHAUDIO = {
    EARLIER_ALIGNMENT: rb"\g<0>\1if torch.eq(torch.dim(\3), 3):\n"
    rb"\1  \3 = torch.squeeze(torch.gather(\3, 2, torch.unsqueeze(torch.to(\2, 4), 2)), 2)\n",
}
_CLASS = re.compile(rf"\.torch\.classes\.{CLASS_NAMESPACE}\.({'|'.join(CLASSES)})\b".encode())


def _code_of(path: Path) -> dict[str, bytes]:
    """A flatbuffer has none."""
    if not zipfile.is_zipfile(path):
        return {}
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist() if name.endswith(".py")}


def _for_present_ops(path: Path, code: dict[str, bytes]) -> str | io.BytesIO:
    repairs = {**_BESIDE_TORCHAUDIO, **_REPAIRS} if sys.modules.get("torchaudio") else _REPAIRS
    repaired = code
    for pattern, replacement in repairs.items():
        repaired = {name: pattern.sub(replacement, each) for name, each in repaired.items()}
    if repaired == code:
        return os.fspath(path)
    mended = io.BytesIO()
    with zipfile.ZipFile(path) as archive, zipfile.ZipFile(mended, "w") as copy:
        for name in archive.namelist():
            with archive.open(name) as old, copy.open(name, "w", force_zip64=True) as new:
                if name in code:
                    new.write(repaired[name])
                else:
                    shutil.copyfileobj(old, new)
    mended.seek(0)
    return mended


def open_model(path: Path, device: str | torch.device | None) -> Any:
    load_ops_and_aliases()
    kind = kind_of(path)
    if kind is Kind.SCRIPT:
        code = _code_of(path)
        if any(map(_CLASS.search, code.values())):
            load_classes()
        return load_torchscript(_for_present_ops(path, code), map_location=device)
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
