"""The rules for a wheel."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Iterator
from email.message import Message
from email.parser import BytesHeaderParser
from pathlib import Path, PurePosixPath
from typing import Any

from tools.release.matrix import PYPI_SIZE_LIMIT

from .completeness import MATRIX, listed_roles, matrix_faults
from .faults import Fault, for_each
from .formats import is_native
from .identity import info_of, role_of
from .library import library_faults
from .tags import parse_tag

FLAVOR_SIZE_LIMIT = PYPI_SIZE_LIMIT
OWN_SIZE_LIMIT = 30_000_000  # lower, since every user gets this wheel

_NAME = re.compile(
    r"(?P<distribution>\w+)-(?P<version>[^-]+)(-\d\w*)?"
    r"-(?P<python>[^-]+-[^-]+)-(?P<platforms>[^-]+)\.whl"
)
_FLAVORS = {row["distribution"].replace("-", "_"): name for name, row in MATRIX["flavors"].items()}


def wheel_faults(path: Path, complete: bool) -> Iterator[Fault]:
    name = _NAME.fullmatch(path.name)
    if not name or name["distribution"] not in _FLAVORS:
        yield Fault("wheel name", "is not that of a distribution in the matrix")
        return
    flavor = _FLAVORS[name["distribution"]]
    tags = {each: parse_tag(each) for each in name["platforms"].split(".")}
    known_tags = [tag for tag in tags.values() if tag]
    with zipfile.ZipFile(path) as archive:
        files = {x.filename: archive.read(x) for x in archive.infolist() if not x.is_dir()}

    limit = OWN_SIZE_LIMIT if flavor == "cpu" else FLAVOR_SIZE_LIMIT
    if (size := path.stat().st_size) >= limit:
        yield Fault("too large", f"{size} bytes, where the limit is {limit}")
    elif flavor == "cpu" and known_tags:
        size = _size_with_every_pin(path, known_tags[0].platform)
        if size >= limit:
            yield Fault("too large", f"{size} bytes with every pin, where the limit is {limit}")
    if name["python"] != "py3-none":
        yield Fault("tied to a Python", name["python"])
    if "+" in name["version"]:
        yield Fault("local version", name["version"])
    yield from for_each("unknown platform tag", (each for each in tags if not tags[each]))
    yield from _metadata(name, flavor, files)
    yield from _layout(flavor, files)

    natives = {member: files[member] for member in files if _is_library(member, files[member])}
    if not natives:
        yield Fault("no library", "opwheel/lib")
    for member, content in natives.items():
        faults = library_faults(PurePosixPath(member).name, content, known_tags)
        yield from (fault._replace(member=member) for fault in faults)
    infos = {member: info_of(member, content) for member, content in natives.items()}
    infos = {member: info for member, info in infos.items() if info}
    yield from _agreement(name["version"], infos)
    if complete:
        for platform in {tag.platform for tag in known_tags}:
            yield from matrix_faults(flavor, platform, infos)


def _size_with_every_pin(path: Path, platform: str) -> int:
    """A wheel with a few pins shows early what the release would find."""
    with zipfile.ZipFile(path) as archive:
        sizes = [
            x.compress_size for x in archive.infolist() if x.filename.startswith("opwheel/lib/")
        ]
    missing = max(len(listed_roles("cpu", platform)) - len(sizes), 0)
    return path.stat().st_size + missing * max(sizes, default=0)


def _is_library(member: str, content: bytes) -> bool:
    # By its place too, so that a damaged one is not passed over.
    return member.startswith("opwheel/lib/") or is_native(content)


def _metadata(name: re.Match[str], flavor: str, files: dict[str, bytes]) -> Iterator[Fault]:
    def headers(file: str) -> Message:
        member = f"{name['distribution']}-{name['version']}.dist-info/{file}"
        return BytesHeaderParser().parsebytes(files.get(member, b""))

    metadata = headers("METADATA")
    tags = sorted(f"{name['python']}-{each}" for each in name["platforms"].split("."))
    for field, found, expected in [
        ("Name", metadata["Name"], MATRIX["flavors"][flavor]["distribution"]),
        ("Version", metadata["Version"], name["version"]),
        ("Tag", sorted(headers("WHEEL").get_all("Tag", [])), tags),
    ]:
        if found != expected:
            yield Fault("metadata", f"{field} is {found}, but the wheel's name says {expected}")
    if flavor != "cpu":
        # A flavor must never replace the user's torch.
        yield from for_each("requirement of a flavor", metadata.get_all("Requires-Dist", []))


def _layout(flavor: str, files: dict[str, bytes]) -> Iterator[Fault]:
    for member, content in files.items():
        is_own_library = re.fullmatch(rf"opwheel/lib/libopwheel_{flavor}_[^/]+", member)
        if re.search(r"\.(libs|dylibs)/", member):
            yield Fault("vendored", member)
        elif is_own_library:
            continue
        # All the distributions install into one folder, so no two may have the same file.
        elif _is_library(member, content) or (flavor != "cpu" and ".dist-info/" not in member):
            yield Fault("stray file", member)


def _agreement(version: str, infos: dict[str, dict[str, Any]]) -> Iterator[Fault]:
    companions = {x.get("flavor"): x for name, x in infos.items() if role_of(name) == "kernels"}
    if companions and len(companions) == len(infos):
        yield Fault("no library", "only a companion")
    for member, info in infos.items():
        if info.get("version") != version:
            yield Fault("build info", f"has version {info.get('version')}, not {version}", member)
        if info.get("flavor") == "cpu":
            continue
        if not (companion := companions.get(info.get("flavor"))):
            yield Fault("no companion", f"libopwheel_{info.get('flavor')}_kernels", member)
        elif differing := [key for key in companion if companion[key] != info.get(key)]:
            yield Fault(
                "build info", f"differs from its companion's in {', '.join(differing)}", member
            )
