"""Checks a library file without loading it: the system's loader can crash on a damaged one."""

from __future__ import annotations

import base64
import hashlib
import json
import re
from pathlib import Path
from typing import Any

from .._base.libtorch import TorchBuild, parse_minor
from .._version import __version__
from .binaries import is_cut_short
from .catalog import Library
from .installation import recorded_file

_BUILD_INFO = re.compile(rb"opwheel-build-info:(\{[ -~]*\})\0")
_COMPANION_INFO = re.compile(rb"opwheel-companion-info:(\{[ -~]*\})\0")
_FOREIGN = "is damaged, or is not an opwheel library"


class UnusableLibrary(Exception):
    """The message completes "the library ..."."""


def _differs_from_record(path: Path, content: bytes) -> bool:
    # A file of another size is taken to be stripped or patched on purpose, as packagers do.
    recorded = recorded_file(path)
    if not recorded or not recorded.hash or recorded.size != len(content):
        return False
    digest = hashlib.new(recorded.hash.mode, content).digest()
    return base64.urlsafe_b64encode(digest).rstrip(b"=").decode() != recorded.hash.value


def build_info(content: bytes) -> dict[str, Any]:
    """What opwheel_build_info would give. Raises LookupError or ValueError if there is none."""
    return json.loads(_BUILD_INFO.findall(content)[0])


def companion_info(content: bytes) -> dict[str, Any]:
    """As build_info, for a companion."""
    return json.loads(_COMPANION_INFO.findall(content)[0])


def _whole_content(path: Path) -> bytes:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UnusableLibrary(f"cannot be read ({error.strerror})") from None
    if is_cut_short(content):
        raise UnusableLibrary(f"is damaged: it ends after {len(content)} bytes")
    if _differs_from_record(path, content):
        raise UnusableLibrary("is damaged: its hash is not the one in the wheel")
    return content


def _require_this_release(version: str) -> None:
    if version != __version__:
        raise UnusableLibrary(f"is from opwheel {version}, but this is opwheel {__version__}")


def read_build_info(path: Path) -> dict[str, Any]:
    """What the file says that it is, whatever its name. It must be whole, and of this release."""
    content = _whole_content(path)
    try:
        info = build_info(content)
        _require_this_release(info["version"])
    except (LookupError, ValueError):
        raise UnusableLibrary(_FOREIGN) from None
    return info


def _read_library(path: Path) -> Library:
    info = read_build_info(path)
    if info.get("binding") == "onnxruntime":
        raise UnusableLibrary("is for onnxruntime")
    try:
        torch = parse_minor(info["torch"])
        return Library(path, info["flavor"], info["binding"], torch, info["abi"])
    except (LookupError, ValueError, RuntimeError):
        raise UnusableLibrary(_FOREIGN) from None


def read_fitting_library(path: Path, torch: TorchBuild) -> Library:
    library = _read_library(path)
    if not library.fits(torch):
        raise UnusableLibrary(f"is for {library.serves}")
    return library


def _describe_companion(path: Path) -> str:
    content = _whole_content(path)
    try:
        info = companion_info(content)
        version, nvcc, architectures = info["version"], info["nvcc"], info["architectures"]
    except (LookupError, ValueError):
        raise UnusableLibrary("is damaged, or is not opwheel's") from None
    _require_this_release(version)
    return f"built by nvcc {nvcc} for {', '.join(f'sm_{each}' for each in architectures)}"


def check_companion(library: Library) -> str:
    """Says how the companion of a CUDA flavor's library was built."""
    try:
        return _describe_companion(library.companion)
    except UnusableLibrary as problem:
        raise UnusableLibrary(
            f"needs {library.companion.name} beside it, which {problem}"
        ) from None
