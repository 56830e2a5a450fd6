"""What a torch is, as far as the choice of a library goes. The build uses this too."""

from __future__ import annotations

import hashlib
import importlib.util
import re
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from .errors import OpwheelError
from .paths import absolute
from .shell import python_command


def parse_minor(version: str) -> tuple[int, int]:
    found = re.match(r"(\d+)\.(\d+)", version)
    if not found:
        raise OpwheelError(f"{version!r} is not a torch version, such as 2.7.1")
    return int(found[1]), int(found[2])


@dataclass(frozen=True)
class TorchBuild:
    version: str
    abi: str | None  # libstdc++'s: "old" or "new", which is all that other systems have
    cuda: str | None = None  # the version that it is built for; known only of an imported torch

    @property
    def minor(self) -> tuple[int, int]:
        return parse_minor(self.version)

    def __str__(self) -> str:
        return f"torch {self.version}" + (f" ({self.abi} C++ ABI)" if self.abi else "")


@dataclass(frozen=True)
class Libtorch:
    build: TorchBuild
    include_dir: Path
    library_dir: Path

    @cached_property
    def identity(self) -> str:
        """Tells apart builds of one version, such as torch's, conda-forge's and NVIDIA's."""
        hashed = hashlib.sha256()
        for file in sorted(self.library_dir.glob("*c10.*")):
            hashed.update(file.read_bytes())
        for file in sorted(self.library_dir.glob("*torch_cpu.*")):
            hashed.update(str(file.stat().st_size).encode())
        return hashed.hexdigest()[:16]


def require_supported(torch: TorchBuild, matrix: dict[str, Any]) -> None:
    oldest = next(iter(matrix["pins"]))
    if torch.minor < parse_minor(oldest):
        raise OpwheelError(f"{torch} is too old: {oldest} is the oldest that works")


def imported_torch() -> TorchBuild:
    try:
        import torch
    except Exception as error:
        missing = isinstance(error, ModuleNotFoundError) and error.name == "torch"
        remedy = python_command("pip", "install", *["--force-reinstall"] * (not missing), "torch")
        raise OpwheelError(
            f"torch cannot be imported ({error}).\nTo mend this, run: {remedy}"
        ) from error
    old_abi = sys.platform == "linux" and not torch.compiled_with_cxx11_abi()
    return TorchBuild(str(torch.__version__), "old" if old_abi else "new", torch.version.cuda)


def inspect_libtorch(folder: Path) -> Libtorch:
    """Reads a libtorch folder, a torch package's folder or a conda prefix. Loads nothing."""
    folder = absolute(folder).resolve()
    roots = [folder]
    if folder.name == "lib":
        roots.append(folder.parent)
    if folder.parent.name == "site-packages":
        # conda-forge keeps the headers and libraries in the prefix.
        roots += [(folder / up).resolve() for up in ("../../../..", "../../../Library")]

    def first(*patterns: str) -> tuple[Path, Path]:
        for root in roots:
            for pattern in patterns:
                if (root / pattern).is_file():
                    return root, root / pattern
        raise OpwheelError(f"{folder} is not a libtorch folder: it has no {patterns[-1]}")

    include_root, header = first(
        "include/torch/headeronly/version.h", "include/torch/csrc/api/include/torch/version.h"
    )
    _, c10 = first("lib/c10.lib", "lib/libc10.dylib", "lib/libc10.so")
    numbers = re.findall(r"#define TORCH_VERSION_(?:MAJOR|MINOR|PATCH) (\d+)", header.read_text())
    if len(numbers) != 3:
        raise OpwheelError(f"{header} does not state a torch version")
    # Under the new ABI, the name of a function that returns a std::string carries a tag.
    old_abi = c10.suffix == ".so" and b"DeviceTypeNameB5cxx11" not in c10.read_bytes()
    build = TorchBuild(".".join(numbers), "old" if old_abi else "new")
    return Libtorch(build, include_root / "include", c10.resolve().parent)


def installed_libtorch() -> Libtorch:
    """That of the installed torch, which is not imported."""
    spec = importlib.util.find_spec("torch")
    if not spec or not spec.origin:
        raise OpwheelError("torch is not installed. Install it, or give --torch or --libtorch.")
    return inspect_libtorch(Path(spec.origin).parent)
