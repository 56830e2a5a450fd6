"""What nvcc needs."""

from __future__ import annotations

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from .._base.errors import OpwheelError
from .._base.libtorch import Libtorch
from .._build.compiler import Compiler

# torch's half types bring their own operators, and its headers call constexpr code on the device.
_FOR_TORCH_HEADERS = (
    "-D__CUDA_NO_HALF_OPERATORS__",
    "-D__CUDA_NO_HALF_CONVERSIONS__",
    "-D__CUDA_NO_HALF2_OPERATORS__",
    "-D__CUDA_NO_BFLOAT16_CONVERSIONS__",
    "--expt-relaxed-constexpr",
)
_NAMES_ARCHITECTURE = re.compile(r"(-arch|-gencode|--gpu-architecture|--generate-code)\b")


@dataclass(frozen=True)
class Toolkit:
    home: Path

    @property
    def nvcc(self) -> Path:
        return self.home / "bin" / ("nvcc.exe" if os.name == "nt" else "nvcc")

    def _folders(self, *patterns: str) -> list[Path]:
        return [folder for pattern in patterns for folder in sorted(self.home.glob(pattern))]

    def header_folders(self, libtorch: Libtorch) -> list[Path]:
        # ATen's CUDA headers need those of cuBLAS and others, which pip puts beside torch.
        beside_torch = sorted(libtorch.include_dir.parents[1].glob("nvidia/*/include"))
        return [*self._folders("targets/*/include", "include"), *beside_torch]

    def link_flags(self) -> list[str]:
        # Static, so that a host needs no search path for it.
        folders = self._folders("targets/*/lib", "lib64", "lib")
        return [*(f"-L{each}" for each in folders), "-lcudart_static", "-ldl", "-lrt", "-lpthread"]


def find_toolkit() -> Toolkit | None:
    if named := os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH"):
        home = Path(named).absolute()
    else:
        nvcc = shutil.which("nvcc")
        home = Path(nvcc).resolve().parents[1] if nvcc else Path("/usr/local/cuda")
    return Toolkit(home) if Toolkit(home).nvcc.is_file() else None


def require_toolkit(task: str) -> Toolkit:
    if toolkit := find_toolkit():
        return toolkit
    raise OpwheelError(
        f"Cannot {task}: it has CUDA sources, and nvcc was not found. Set CUDA_HOME to a toolkit "
        "of torch's CUDA major, or leave them out with with_cuda=False."
    )


def architecture_flags(user_flags: tuple[str, ...], present: list[str]) -> list[str]:
    """`present` has the capabilities of the GPUs in sight. With none, nvcc's default holds."""
    if any(map(_NAMES_ARCHITECTURE.match, user_flags)):
        return []
    setting = os.environ.get("TORCH_CUDA_ARCH_LIST", "")
    listed = [each for each in re.split(r"[;,\s]+", setting) if each not in ("", "native")]
    flags = set()
    for each in listed or [f"{capability}+PTX" for capability in present]:
        found = re.fullmatch(r"(\d+)\.(\d[af]?)(\+PTX)?", each)
        if not found:
            raise OpwheelError(f"TORCH_CUDA_ARCH_LIST has {each!r}, but takes 8.0 or 9.0+PTX, say")
        number = found[1] + found[2]
        flags.add(f"-gencode=arch=compute_{number},code=sm_{number}")
        if found[3]:
            flags.add(f"-gencode=arch=compute_{number},code=compute_{number}")
    return sorted(flags)


def nvcc_command(toolkit: Toolkit, host: Compiler, flags: list[str]) -> list[str]:
    for flag in flags:
        # nvcc hands paths to a shell, and splits a list of folders at commas.
        special = '$`",\\' if flag.startswith("-I") else '$`"\\' if flag.startswith("/") else ""
        if found := set(special) & set(flag):
            raise OpwheelError(f"nvcc cannot take a path with {min(found)!r} in it: {flag}")
    # Of two flags that nvcc takes only once, the later stays.
    for once in "-std=", "-O":
        given = [at for at, flag in enumerate(flags) if flag.startswith(once)]
        own = [at for at in given if at == 0 or not flags[at - 1].startswith(("-X", "--compiler-"))]
        flags = [flag for at, flag in enumerate(flags) if at not in own[:-1]]
    if not any(flag.startswith(("-ccbin", "--compiler-bindir")) for flag in flags):
        flags = ["-ccbin", str(host.program), *flags]
    return [str(toolkit.nvcc), *_FOR_TORCH_HEADERS, "-Xcompiler=-fPIC", *flags]
