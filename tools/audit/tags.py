"""What a wheel's platform tag promises."""

from __future__ import annotations

import re
from dataclasses import dataclass

# The newest of each family in auditwheel's manylinux-policy.json, for x86-64 and aarch64 alike.
_MANYLINUX_2_28 = {"GLIBC": "2.28", "GLIBCXX": "3.4.24", "CXXABI": "1.3.11", "GCC": "7.0.0"}


@dataclass(frozen=True)
class Tag:
    name: str
    platform: str  # as matrix.json spells it
    newest: dict[str, str]  # by family of versions; empty if the tag promises none

    def allows(self, version: str) -> bool:
        """`version` is as in GLIBC_2.17. One with no number, such as GLIBC_PRIVATE, is refused."""
        if not self.newest:
            return True
        found = re.fullmatch(r"(\w+)_(\d+(?:\.\d+)*)", version)
        if not found or found[1] not in self.newest:
            return False
        return _numbers(found[2]) <= _numbers(self.newest[found[1]])


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]


def parse_tag(name: str) -> Tag | None:
    """None for a platform that opwheel is not built for."""
    if found := re.fullmatch(r"(linux|manylinux_2_28)_(x86_64|aarch64)", name):
        return Tag(name, f"linux-{found[2]}", {} if found[1] == "linux" else _MANYLINUX_2_28)
    if found := re.fullmatch(r"macosx_(\d+)_(\d+)_(x86_64|arm64)", name):
        return Tag(name, f"macos-{found[3]}", {"macOS": f"{found[1]}.{found[2]}"})
    return Tag(name, "windows-x86_64", {}) if name == "win_amd64" else None
