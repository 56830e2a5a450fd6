"""The libraries that the packages hold, taken from wheels."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opwheel._base.pins import abi_of_pin, abis_by_pin, minor_of_pin
from opwheel._library.integrity import build_info
from tools import ROOT, read_matrix

# The libraries hold tables that derive from Unicode's.
LICENSES = ROOT / "LICENSE", ROOT / "csrc/kernels/text/unicode_license.txt"
_WHEEL_TAG = re.compile(r"(linux|macos|win).*_(x86_64|amd64|aarch64|arm64)")


@dataclass(frozen=True)
class Native:
    platform: str  # as matrix.json spells it
    name: str
    content: bytes
    info: dict[str, Any]

    def write_into(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / self.name).write_bytes(self.content)


def platform_of(wheel: Path) -> str:
    tag = _WHEEL_TAG.search(wheel.stem.rpartition("-")[2])
    if not tag:
        raise SystemExit(f"{wheel} is not a wheel for Linux, macOS or Windows")
    return f"{tag[1]}-{tag[2]}".replace("win-amd64", "windows-x86_64")


def _all_in(wheel: Path) -> Iterator[Native]:
    platform = platform_of(wheel)
    with zipfile.ZipFile(wheel) as archive:
        for name in archive.namelist():
            if name.startswith("opwheel/lib/libopwheel_cpu_"):
                content = archive.read(name)
                yield Native(platform, Path(name).name, content, build_info(content))


def natives_in(wheel: Path) -> list[Native]:
    """The hosts' pins, the stable library for newer hosts, and the one for onnxruntime."""
    matrix = read_matrix()
    platform, present = platform_of(wheel), list(_all_in(wheel))
    chosen = [each for each in present if each.info["binding"] != "pinned"]
    pinned = [each for each in present if each.info["binding"] == "pinned"]
    for pin in matrix["host_pins"]:
        minor = minor_of_pin(pin)
        if present and not abis_by_pin(matrix, minor, platform):
            continue
        abi = present and abi_of_pin(matrix, pin, platform)
        found = [x for x in pinned if (x.info["torch"], x.info["abi"]) == (minor, abi)]
        if not found:
            raise SystemExit(f"{wheel} lacks the pin {pin}. Build it with OPWHEEL_PINS=hosts.")
        chosen += found
    if not any(each.info["binding"] == "onnxruntime" for each in chosen):
        raise SystemExit(f"{wheel} lacks the library for onnxruntime")
    return chosen
