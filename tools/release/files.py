"""The files of a release, and their checksums."""

from __future__ import annotations

import hashlib
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from opwheel._base.drop_ins import RELEASES, wheel_of
from opwheel._base.errors import OpwheelError
from opwheel._version import __version__
from tools.host_packages.dotnet import RIDS

from .matrix import PYPI_SIZE_LIMIT, jobs_of

_CHECKSUMS = "SHA256SUMS"
_JAR, _NUGET = f"opwheel-djl-{__version__}.jar", f"OpWheel.{__version__}.nupkg"


def expected_files(matrix: dict[str, Any]) -> list[str]:
    maven = [_JAR, *(_JAR.removesuffix(".jar") + end for end in ("-sources.jar", ".pom"))]
    wheels = [job.wheel for job in jobs_of(matrix)]
    return [*wheels, f"opwheel-{__version__}.tar.gz", *maven, _NUGET, *map(wheel_of, RELEASES)]


def _lacking_natives(package: Path, folders: dict[str, str]) -> Iterator[str]:
    if not zipfile.is_zipfile(package):
        yield f"{package.name} is no archive"
        return
    with zipfile.ZipFile(package) as archive:
        names = archive.namelist()
    for platform, folder in folders.items():
        if not any(name.startswith(f"{folder}/libopwheel_cpu_") for name in names):
            yield f"{package.name} has no library for {platform}"


def _problems(matrix: dict[str, Any], folder: Path) -> Iterator[str]:
    expected, platforms = set(expected_files(matrix)), matrix["platforms"]
    present = {file.name for file in folder.iterdir()} - {_CHECKSUMS}
    yield from (f"{name} is missing" for name in sorted(expected - present))
    yield from (f"{name} does not belong" for name in sorted(present - expected))
    for name in sorted(present):
        # PyPI would refuse it with some of the others already published.
        if (size := (folder / name).stat().st_size) > PYPI_SIZE_LIMIT:
            yield f"{name} has {size} bytes, and PyPI takes {PYPI_SIZE_LIMIT}"
    natives = {
        _JAR: {platform: f"org/opwheel/native/{platform}" for platform in platforms},
        _NUGET: {platform: f"runtimes/{RIDS[platform]}/native" for platform in platforms},
    }
    for name in sorted(present & natives.keys()):
        yield from _lacking_natives(folder / name, natives[name])


def require_complete(matrix: dict[str, Any], folder: Path) -> None:
    if problems := list(_problems(matrix, folder)):
        raise OpwheelError("\n  ".join([f"{folder} is not a whole release:", *problems]))


def write_checksums(folder: Path) -> None:
    """In the form that `sha256sum --check` reads."""
    files = [file for file in sorted(folder.iterdir()) if file.name != _CHECKSUMS]
    lines = [f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n" for file in files]
    (folder / _CHECKSUMS).write_bytes("".join(lines).encode())


def read_checksums(file: Path) -> dict[str, str]:
    lines = (line.partition("  ") for line in file.read_text().splitlines())
    return {name: digest for digest, _, name in lines}
