"""The libraries that are installed, as their file names describe them."""

from __future__ import annotations

import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from ._errors import OpwheelError
from ._libtorch import TorchBuild, parse_minor

_FILE_NAME = re.compile(
    r"libopwheel_(?P<flavor>[a-z0-9]+)_(stable|torch(?P<pin>\d+_\d+)(?P<old>_oldabi)?)\.(so|dylib|dll)"
)


@dataclass(frozen=True)
class Library:
    path: Path
    flavor: str
    binding: str  # "stable" or "pinned"
    torch: tuple[int, int]  # the pinned minor, or the oldest that fits
    abi: str

    def fits(self, torch: TorchBuild) -> bool:
        if self.binding == "stable":
            return torch.minor >= self.torch
        return torch.minor == self.torch and torch.abi in (None, self.abi)

    @property
    def serves(self) -> str:
        detail = "and later" if self.binding == "stable" else f"({self.abi} C++ ABI)"
        return f"torch {self.torch[0]}.{self.torch[1]} {detail}"


def _package_files(pattern: str) -> list[Path]:
    # An editable install keeps what was built in a second folder of the package.
    folders = sys.modules[__name__.rpartition(".")[0]].__path__
    return sorted({path for folder in folders for path in Path(folder).glob(pattern)})


def cmake_folder() -> Path:
    for config in _package_files("cmake/opwheelConfig.cmake"):
        return config.parent
    raise OpwheelError("This copy of opwheel was not built, so it has no CMake package")


def fetchable_pin(torch: TorchBuild) -> str | None:
    """The name of this torch in OPWHEEL_PINS, if it has one."""
    minor = "{}.{}".format(*torch.minor)
    for matrix in _package_files("matrix.json"):
        abis = json.loads(matrix.read_text())["pins"].get(minor, {}).get("linux_x86_64_abis", [])
        if len(abis) > 1 and torch.abi != "old":
            return f"{minor}-new"
        if abis and (torch.abi in (None, *abis) or sys.platform != "linux"):
            return minor
    return None


def installed_libraries() -> list[Library]:
    libraries = []
    for matrix in _package_files("matrix.json"):
        stable_since = json.loads(matrix.read_text())["stable_since"]
        for path in sorted(matrix.parent.glob("lib/*")):
            if name := _FILE_NAME.fullmatch(path.name):
                binding = "pinned" if name["pin"] else "stable"
                torch = parse_minor((name["pin"] or stable_since).replace("_", "."))
                abi = "old" if name["old"] else "new"
                libraries.append(Library(path, name["flavor"], binding, torch, abi))
    return libraries
