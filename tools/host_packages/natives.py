"""The libraries that the packages hold, taken from wheels."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opwheel._base.pins import abi_of_pin, minor_of_pin, pins_of
from opwheel._library.integrity import build_info, companion_info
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


@dataclass(frozen=True)
class Order:
    """What a host's packages are to hold, and where they go."""

    natives: dict[str, list[Native]]  # by flavor, cpu first
    output: Path
    home: str  # the repository's address, or empty
    strict: bool

    @property
    def version(self) -> str:
        return self.natives["cpu"][0].info["version"]


def flavor_of(wheel: Path) -> str:
    return wheel.name.split("-")[0].partition("_")[2] or "cpu"


def platform_of(wheel: Path) -> str:
    tag = _WHEEL_TAG.search(wheel.stem.rpartition("-")[2])
    if not tag:
        raise SystemExit(f"{wheel} is not a wheel for Linux, macOS or Windows")
    return f"{tag[1]}-{tag[2]}".replace("win-amd64", "windows-x86_64")


def _all_in(wheel: Path) -> Iterator[Native]:
    platform = platform_of(wheel)
    with zipfile.ZipFile(wheel) as archive:
        for name in archive.namelist():
            if name.startswith(f"opwheel/lib/libopwheel_{flavor_of(wheel)}_"):
                content = archive.read(name)
                info = companion_info(content) if "_kernels." in name else build_info(content)
                yield Native(platform, Path(name).name, content, info)


def natives_in(wheel: Path) -> list[Native]:
    """The hosts' pins, the stable library, and the companion or the library for onnxruntime."""
    matrix, flavor = read_matrix(), flavor_of(wheel)
    platform, present = platform_of(wheel), list(_all_in(wheel))
    chosen = [each for each in present if each.info.get("binding") != "pinned"]
    pinned = [each for each in present if each.info.get("binding") == "pinned"]
    served = set(map(minor_of_pin, pins_of(matrix, flavor, platform)))
    for pin in (pin for pin in matrix["host_pins"] if minor_of_pin(pin) in served):
        wanted = minor_of_pin(pin), abi_of_pin(matrix, pin, platform)
        found = [x for x in pinned if (x.info["torch"], x.info["abi"]) == wanted]
        if not found:
            raise SystemExit(f"{wheel} lacks the pin {pin}. Build it with OPWHEEL_PINS=hosts.")
        chosen += found
    if flavor == "cpu" and not any(each.info["binding"] == "onnxruntime" for each in chosen):
        raise SystemExit(f"{wheel} lacks the library for onnxruntime")
    return chosen


def natives_by_flavor(wheels: list[Path]) -> dict[str, list[Native]]:
    found: dict[str, list[Native]] = {"cpu": []}
    for wheel in wheels:
        found.setdefault(flavor_of(wheel), []).extend(natives_in(wheel))
    if not found["cpu"]:
        raise SystemExit("The packages need opwheel's own wheel too")
    if len(versions := {x.info["version"] for each in found.values() for x in each}) > 1:
        raise SystemExit(f"The wheels are of several versions: {', '.join(sorted(versions))}")
    return found
