"""Linux wheels are built in a manylinux_2_28 container, which is an AlmaLinux 8.

The image's own GCC is passed over. It is newer than the oldest torch's headers and than CUDA 11
allow for, and it changes with the image.
"""

from __future__ import annotations

import shutil
import subprocess
from pathlib import Path

from opwheel._base.errors import OpwheelError
from opwheel._base.pins import minor_of_pin

from .matrix import Job

_NVIDIA = "https://developer.download.nvidia.com/compute/cuda/repos/rhel8/x86_64/cuda-rhel8.repo"


def _gcc_versions(job: Job) -> tuple[int, int]:
    """That of the libraries, and that which nvcc runs."""
    own = job.platform_row["gcc"]
    return own, job.flavor_row.get("nvcc_gcc", own)


def container_variables(job: Job) -> dict[str, str]:
    """These are set outside, and pyproject.toml's environment-pass takes them in."""
    own, for_nvcc = (f"/opt/rh/gcc-toolset-{each}/root/usr/bin/g++" for each in _gcc_versions(job))
    variables = {"CXX": own}
    if job.toolkit:
        variables.update(CUDA_HOME=f"/usr/local/cuda-{job.toolkit}", CUDAHOSTCXX=for_nvcc)
    if from_conda := [pin for pin in job.pins if pin != minor_of_pin(pin)]:
        micromamba = shutil.which("micromamba")
        if not micromamba:
            raise OpwheelError(f"The pins {', '.join(from_conda)} need micromamba on PATH")
        # cibuildwheel mounts the machine's files there, and the program needs only glibc.
        variables["MICROMAMBA"] = f"/host{Path(micromamba).resolve()}"
    return variables


def prepare_container(job: Job) -> None:
    packages = [f"gcc-toolset-{each}-gcc-c++" for each in dict.fromkeys(_gcc_versions(job))]
    if job.toolkit:
        subprocess.run(["dnf", "config-manager", "--add-repo", _NVIDIA], check=True)
        suffix = job.toolkit.replace(".", "-")
        packages += [f"cuda-nvcc-{suffix}", f"cuda-cudart-devel-{suffix}"]
    subprocess.run(["dnf", "install", "--assumeyes", *packages], check=True)
