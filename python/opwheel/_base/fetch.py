"""Fetches a torch release's headers and core libraries into the cache. The build uses this too."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from .cache import cache_folder, make_once
from .errors import OpwheelError
from .pins import abis_by_pin, minor_of_pin, this_platform
from .progress import say

# What a build needs, and two small libraries with which the oldest pins also load.
_KEPT = re.compile(
    r"torch/(include/.*[^/]|lib/(lib)?(torch_cpu|c10)\.(so|dylib|lib)|lib/lib(gomp|cudart)-.*)"
)
_OTHERWISE = "Install that torch, or name a libtorch folder (--libtorch, or OPWHEEL_LIBTORCH)."
_STANDARD_ERROR = 2


def _unpack_wheel(requirement: str, options: list[str], staging: Path) -> None:
    requirements = staging / "requirements.txt"
    requirements.write_text(requirement)
    command = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:"]
    command += [*options, "--dest", str(staging), "--requirement", str(requirements)]
    if subprocess.run(command, stdout=_STANDARD_ERROR).returncode != 0:
        raise OpwheelError(
            f"pip could not fetch {requirement.split()[0]} (see above). {_OTHERWISE}"
        )
    with zipfile.ZipFile(next(staging.glob("torch-*.whl"))) as archive:
        archive.extractall(staging, [name for name in archive.namelist() if _KEPT.fullmatch(name)])


def _unpack_conda_package(package: str, staging: Path) -> None:
    micromamba = shutil.which(os.environ.get("MICROMAMBA", "micromamba"))
    if not micromamba:
        raise OpwheelError(f"{package} comes from conda-forge, and needs micromamba. {_OTHERWISE}")
    command = [micromamba, "create", "--yes", "--quiet", "--no-deps", "--override-channels"]
    command += ["--channel", "conda-forge", "--prefix", str(staging / "torch"), package]
    if subprocess.run(command, stdout=_STANDARD_ERROR).returncode != 0:
        raise OpwheelError(f"micromamba could not fetch {package} (see above)")


def _fetch(release: str, target: str, unpack: Callable[[Path], None]) -> Path:
    """`unpack` makes the subfolder `torch`."""
    entry = cache_folder() / "libtorch" / f"{release}-{target}"

    def make(staging: Path) -> Path:
        say(f"fetching torch {release}, for its headers, into {entry}")
        unpack(staging)
        (staging / "entry").rmdir()
        (staging / "torch").rename(staging / "entry")
        return entry

    work, task = entry.with_name(f".{entry.name}"), f"fetch torch {release}"
    return make_once(work, task, lambda: entry if entry.is_dir() else None, make, Path.is_dir)


def python_of_pin(matrix: dict[str, Any], minor: str) -> str:
    """The version that the pin's recorded wheels are for."""
    return matrix["pins"][minor].get("python", matrix["wheel_python"])


def fetch_pin(matrix: dict[str, Any], name: str, target: str | None = None) -> Path:
    """`name` is a minor of the matrix, or one with "-new" for its second ABI.

    `target` is a platform of the matrix, and by default this one.
    """
    target = target or this_platform()
    minor = minor_of_pin(name)
    if minor not in matrix["pins"]:
        raise OpwheelError(f"{name!r} is not a pin. The pins are {', '.join(matrix['pins'])}.")
    pin = matrix["pins"][minor]
    release, wheel = pin["release"], pin["wheels"].get(target)
    if not wheel:
        raise OpwheelError(f"torch {release} has no wheel for {target}. {_OTHERWISE}")

    # torch's wheels have one ABI for each minor, and only Linux has an old one.
    if name != minor and target == "linux-x86_64":
        if name not in abis_by_pin(matrix, minor, target):
            raise OpwheelError(f"{name!r} is not a pin: torch {minor} comes in one C++ ABI only")
        package = pin["new_abi_conda_package"]
        return _fetch(f"{release}-new", target, partial(_unpack_conda_package, package))

    hashes = " ".join(f"--hash=sha256:{digest}" for digest in wheel["sha256"])
    # "===" keeps out local versions, such as +cpu, which have other hashes.
    requirement = f"torch==={release} {hashes}"
    options = ["--require-hashes", "--python-version", python_of_pin(matrix, minor)]
    options += ["--platform", wheel["tag"]]
    return _fetch(release, target, partial(_unpack_wheel, requirement, options))


def fetch_later_minor(minor: tuple[int, int]) -> Path:
    """A torch that is newer than every pin, and so has no hash on record."""
    release = "{}.{}".format(*minor)
    return _fetch(release, this_platform(), partial(_unpack_wheel, f"torch=={release}.*", []))
