"""The extras that ask for a CUDA flavor. None may name a wheel that a release lacks."""

from __future__ import annotations

import re
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from opwheel._version import __version__
from tools import ROOT

from .matrix import Job, jobs_of

_METADATA = f"opwheel-{__version__}.dist-info/METADATA"


def _marker(jobs: Iterable[Job]) -> str:
    """Elsewhere an extra asks for nothing, so that one pin serves a whole team."""
    markers = []
    for job in jobs:
        system, _, machine = job.platform.replace("windows-x86_64", "win32-AMD64").partition("-")
        markers.append(f"sys_platform == '{system}' and platform_machine == '{machine}'")
    return " or ".join(markers)


def line_of_extra(jobs: list[Job]) -> str:
    """For pyproject.toml, from the builds of one flavor."""
    name = jobs[0].flavor_row["distribution"]
    return f'{jobs[0].flavor} = ["{name}=={__version__}; {_marker(jobs)}"]\n'


def partial_flavors(matrix: dict[str, Any], folder: Path) -> dict[str, list[Job]]:
    """Those that lack a wheel in the folder, each with the builds that it does have."""
    jobs = [job for job in jobs_of(matrix) if job.toolkit]
    built = [job for job in jobs if (folder / job.wheel).is_file()]
    partial = [job.flavor for job in jobs if job not in built]
    return {flavor: [job for job in built if job.flavor == flavor] for flavor in partial}


def _trimmed_project(text: str, partial: dict[str, list[Job]]) -> str:
    for flavor, jobs in partial.items():
        text = re.sub(rf"(?m)^{flavor} = .*\n", line_of_extra(jobs) if jobs else "", text)
    return text


def _trimmed_metadata(text: str, partial: dict[str, list[Job]]) -> str:
    for flavor, jobs in partial.items():
        narrowed = rf"\1; ({_marker(jobs)}) and extra == '{flavor}'\2" if jobs else ""
        asking = rf"(?m)^(Requires-Dist: [^;\n]*);.* extra == .{flavor}.(\r?\n)"
        text = re.sub(asking, narrowed, text)
        if not jobs:
            text = re.sub(rf"(?m)^Provides-Extra: {flavor}\r?\n", "", text)
    return text


def names_a_missing_wheel(file: Path, partial: dict[str, list[Job]]) -> bool:
    """Whether opwheel's wheel or sdist does."""
    if file.suffix == ".whl":
        text = zipfile.Path(file, _METADATA).read_bytes().decode()
        return _trimmed_metadata(text, partial) != text
    with tarfile.open(file) as archive:
        project = archive.extractfile(f"opwheel-{__version__}/pyproject.toml")
        assert project
        text = project.read().decode()
    return _trimmed_project(text, partial) != text


def trim(matrix: dict[str, Any], folder: Path) -> None:
    """Every wheel gets the same metadata, since a locker reads that of one alone."""
    partial, project = partial_flavors(matrix, folder), ROOT / "pyproject.toml"
    project.write_bytes(_trimmed_project(project.read_bytes().decode(), partial).encode())
    tool = [sys.executable, "-m", "wheel"]
    for wheel in sorted(folder.glob("opwheel-*.whl")):
        if names_a_missing_wheel(wheel, partial):
            with tempfile.TemporaryDirectory() as temporary:
                subprocess.run([*tool, "unpack", "--dest", temporary, wheel], check=True)
                (unpacked,) = Path(temporary).iterdir()
                text = (unpacked / _METADATA).read_bytes().decode()
                (unpacked / _METADATA).write_bytes(_trimmed_metadata(text, partial).encode())
                subprocess.run([*tool, "pack", "--dest-dir", folder, unpacked], check=True)
