"""The compilers of a build, which the release gets from the manylinux image and from NVIDIA."""

from __future__ import annotations

import subprocess
from pathlib import Path

from opwheel._base.pins import this_platform

_TOOLS = Path(__file__).resolve().parent.parent
# No registry has these compilers. The libraries' metadata names the one that was used.
_STAND_INS = {"11.3": "11.8"}


def _fetched(script: str, *arguments: str) -> str:
    return subprocess.check_output(["sh", _TOOLS / script, *arguments], text=True).strip()


def toolchain_variables(cuda: str | None) -> dict[str, str]:
    """Other platforms than Linux x86-64 build with the system's compiler."""
    if this_platform() != "linux-x86_64":
        return {}
    compiler = f"{_fetched('manylinux_toolchain.sh')}/bin/x86_64-conda-linux-gnu-g++"
    variables = {"CXX": compiler, "AUDITWHEEL_PLAT": "manylinux_2_28_x86_64"}
    if cuda:
        variables["CUDA_HOME"] = _fetched("cuda_toolkit.sh", _STAND_INS.get(cuda, cuda))
        variables["CUDAHOSTCXX"] = compiler
    return variables
