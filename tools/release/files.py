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

from .extras import names_a_missing_wheel, partial_flavors
from .matrix import PYPI_SIZE_LIMIT, Job, jobs_of

_CHECKSUMS = "SHA256SUMS"
_MAVEN, _SDIST = f"opwheel-djl-{__version__}", f"opwheel-{__version__}.tar.gz"
# A registry would refuse a larger file with some of the others already published.
_SIZE_LIMITS = {
    ".whl": ("PyPI", PYPI_SIZE_LIMIT),
    ".gz": ("PyPI", PYPI_SIZE_LIMIT),
    ".nupkg": ("NuGet", 250_000_000),
}


def _released_jobs(matrix: dict[str, Any], folder: Path) -> list[Job]:
    """A flavor that failed holds nothing back, but every platform needs opwheel's own wheel."""
    return [job for job in jobs_of(matrix) if not job.toolkit or (folder / job.wheel).is_file()]


def _packages_of(job: Job) -> dict[str, str]:
    """The jar and the NuGet package that hold its libraries, each with their folder."""
    classifier, suffix = (f"-{job.flavor}", f".{job.flavor.title()}") if job.toolkit else ("", "")
    return {
        f"{_MAVEN}{classifier}.jar": f"org/opwheel/native/{job.platform}",
        f"OpWheel{suffix}.{__version__}.nupkg": f"runtimes/{RIDS[job.platform]}/native",
    }


def _expected_files(jobs: list[Job]) -> set[str]:
    maven = (_MAVEN + end for end in ("-sources.jar", "-javadoc.jar", ".pom"))
    built = (name for job in jobs for name in (job.wheel, *_packages_of(job)))
    return {*built, _SDIST, *maven, *map(wheel_of, RELEASES)}


def _lacking_natives(jobs: list[Job], package: Path) -> Iterator[str]:
    served = [job for job in jobs if package.name in _packages_of(job)]
    if served and not zipfile.is_zipfile(package):
        yield f"{package.name} is no archive"
        return
    for job in served:
        start = f"{_packages_of(job)[package.name]}/libopwheel_{job.flavor}_"
        with zipfile.ZipFile(package) as archive:
            if not any(name.startswith(start) for name in archive.namelist()):
                yield f"{package.name} has no library for {job.platform}"


def _problems(matrix: dict[str, Any], folder: Path) -> Iterator[str]:
    jobs, partial = _released_jobs(matrix, folder), partial_flavors(matrix, folder)
    expected = _expected_files(jobs)
    present = {file.name for file in folder.iterdir()} - {_CHECKSUMS}
    yield from (f"{name} is missing" for name in sorted(expected - present))
    yield from (f"{name} does not belong" for name in sorted(present - expected))
    with_extras = {_SDIST, *(job.wheel for job in jobs if not job.toolkit)}
    for file in (folder / name for name in sorted(present & expected)):
        registry, limit = _SIZE_LIMITS.get(file.suffix, ("", None))
        if limit and (size := file.stat().st_size) > limit:
            yield f"{file.name} has {size} bytes, and {registry} takes {limit}"
        if partial and file.name in with_extras and names_a_missing_wheel(file, partial):
            yield f"{file.name} has an extra that names a missing wheel"
        yield from _lacking_natives(jobs, file)


def require_sound(matrix: dict[str, Any], folder: Path) -> None:
    if problems := list(_problems(matrix, folder)):
        raise OpwheelError("\n  ".join([f"{folder} cannot be released:", *problems]))


def notes_on(matrix: dict[str, Any], folder: Path) -> str:
    """What the release lacks, in Markdown."""
    released = _released_jobs(matrix, folder)
    lines = [f"- `{x.flavor}` on {x.platform}" for x in jobs_of(matrix) if x not in released]
    if not lines:
        return "This release has every CUDA flavor."
    lacks = "**This release lacks these CUDA flavors**, which did not build or pass their tests:"
    effect = "There the extra installs nothing, and the hosts' packages have no such library."
    return "\n".join([lacks, "", *lines, "", effect])


def write_checksums(folder: Path) -> None:
    """In the form that `sha256sum --check` reads."""
    files = [file for file in sorted(folder.iterdir()) if file.name != _CHECKSUMS]
    lines = [f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n" for file in files]
    (folder / _CHECKSUMS).write_bytes("".join(lines).encode())


def read_checksums(file: Path) -> dict[str, str]:
    lines = (line.partition("  ") for line in file.read_text().splitlines())
    return {name: digest for digest, _, name in lines}
