"""Checks a library file without loading it: the system's loader can crash on a damaged one."""

from __future__ import annotations

import base64
import hashlib
import json
import re
import struct
from pathlib import Path
from typing import Any

from ._catalog import Library
from ._installation import recorded_file
from ._libtorch import parse_minor
from ._version import __version__

_BUILD_INFO = re.compile(rb"opwheel-build-info:(\{[ -~]*\})\0")
_ELF64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"


class UnusableLibrary(Exception):
    """The message completes "the library ..."."""


def _is_cut_short(content: bytes) -> bool:
    if not content.startswith(_ELF64_LITTLE_ENDIAN):
        return False
    if len(content) < 64:
        return True
    # The table of sections comes last in the file.
    offset, entry_size, entries = struct.unpack_from("<40xQ10xHH", content)
    return offset + entry_size * entries > len(content)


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


def read_library(path: Path) -> Library:
    """What the file says that it is, whatever its name."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UnusableLibrary(f"cannot be read ({error.strerror})") from None
    if _is_cut_short(content):
        raise UnusableLibrary(f"is damaged: it ends after {len(content)} bytes")
    if _differs_from_record(path, content):
        raise UnusableLibrary("is damaged: its hash is not the one in the wheel")
    try:
        info = build_info(content)
        version, torch = info["version"], parse_minor(info["torch"])
        library = Library(path, info["flavor"], info["binding"], torch, info["abi"])
    except (LookupError, ValueError, RuntimeError):
        raise UnusableLibrary("is damaged, or is not an opwheel library") from None
    if version != __version__:
        raise UnusableLibrary(f"is from opwheel {version}, but this is opwheel {__version__}")
    return library
