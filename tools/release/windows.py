"""Windows wheels are built by clang-cl and Ninja in MSVC's environment. nvcc runs cl."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from opwheel._base.errors import OpwheelError
from opwheel._base.libtorch import parse_minor

from .matrix import Job

_NVIDIA = "https://developer.download.nvidia.com/compute/cuda"


def _install_toolkit(toolkit: str, update: int) -> Path:
    """Only the compiler and the runtime, and no driver."""
    version, release = parse_minor(toolkit), f"{toolkit}.{update}"
    name = f"cuda_{release}_{'win10' if version < (11, 6) else 'windows'}_network.exe"
    # cuda_fp16.h includes headers that come with thrust. CUDA 13 took two parts out of nvcc.
    parts = ["nvcc", "cudart", "thrust", *(["crt", "nvvm"] if version >= (13, 0) else [])]
    with tempfile.TemporaryDirectory() as folder:
        installer, url = str(Path(folder, name)), f"{_NVIDIA}/{release}/network_installers/{name}"
        for command in (
            ["curl", "--fail", "--location", "--retry", "5", "--output", installer, url],
            [installer, "-s", *(f"{part}_{toolkit}" for part in parts)],
        ):
            subprocess.run(command, check=True, stdout=sys.stderr)
    home = Path(os.environ["PROGRAMFILES"], "NVIDIA GPU Computing Toolkit/CUDA", f"v{toolkit}")
    if not (home / "bin/nvcc.exe").is_file():
        raise OpwheelError(f"{name} has left no nvcc in {home}")
    return home


def _msvc_variables(toolset: str | None) -> dict[str, str]:
    """What vcvars64.bat changes. Without a toolset it takes the newest."""
    vswhere = Path(os.environ["PROGRAMFILES(X86)"], "Microsoft Visual Studio/Installer/vswhere.exe")
    query = [str(vswhere), "-latest", "-products", "*", "-property", "installationPath"]
    scripts = Path(subprocess.check_output(query, text=True).strip(), "VC/Auxiliary/Build")
    options = [f"-vcvars_ver={toolset}"] if toolset else []
    # Run from its folder, whose name has spaces that cmd would need quoted in a way of its own.
    command = ["cmd", "/d", "/c", r".\vcvars64.bat", *options, "1>&2", "&&", "set"]
    listing = subprocess.check_output(command, cwd=scripts, text=True).splitlines()
    found = {name.upper(): value for name, _, value in (line.partition("=") for line in listing)}
    # It can end well without having found the toolset.
    if not found.get("VCTOOLSVERSION", "").startswith(toolset or "14."):
        raise OpwheelError(f"vcvars64.bat has not set up MSVC {toolset or 14}")
    return {name: value for name, value in found.items() if value and os.getenv(name) != value}


def prepare(job: Job) -> dict[str, str]:
    variables = _msvc_variables(job.flavor_row.get("msvc"))
    # A runner's Perl brings an old ccache, which CMake would find.
    variables.update(CXX="clang-cl", CMAKE_GENERATOR="Ninja", CCACHE_DISABLE="1")
    if job.toolkit:
        home = _install_toolkit(job.toolkit, job.flavor_row.get("toolkit_update", 0))
        variables["CUDA_HOME"] = str(home)
    return variables
