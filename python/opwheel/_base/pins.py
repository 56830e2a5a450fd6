"""A pin is a minor of torch in one C++ ABI. It is named as in 2.7, or 2.5-new for a second ABI."""

from __future__ import annotations

import platform
from typing import Any

from .libtorch import TorchBuild

_SECOND = "-new"


def this_platform() -> str:
    system = platform.system().lower().replace("darwin", "macos")
    return f"{system}-{platform.machine().lower().replace('amd64', 'x86_64')}"


def minor_of_pin(name: str) -> str:
    return name.removesuffix(_SECOND)


def abis_by_pin(matrix: dict[str, Any], minor: str, target: str) -> dict[str, str]:
    """The minor's pins on a platform, each with its ABI. The first is that of torch's own wheel."""
    row = matrix["pins"].get(minor)
    if not row or target not in row["wheels"]:
        return {}
    # Only Linux has an old ABI. Those of aarch64 are listed only where they differ.
    abis = row["linux_x86_64_abis"] if target.startswith("linux") else ["new"]
    if target == "linux-aarch64":
        abis = row.get("linux_aarch64_abis", abis[:1])
    return dict(zip([minor, minor + _SECOND], abis))


def abi_of_pin(matrix: dict[str, Any], name: str, target: str) -> str:
    """Where a minor has one pin, a name with -new means that one too."""
    abis = abis_by_pin(matrix, minor_of_pin(name), target)
    return abis.get(name) or abis[minor_of_pin(name)]


def pins_of(matrix: dict[str, Any], flavor: str, target: str) -> list[str]:
    """The flavor's, as far as torch has them there."""
    minors = matrix["flavors"][flavor]["pins"]
    names = [name for minor in minors for name in abis_by_pin(matrix, minor, target)]
    return sorted(names, key=lambda name: name != minor_of_pin(name))


def fetchable_pin(matrix: dict[str, Any], torch: TorchBuild) -> str | None:
    """The name of this torch among this platform's pins. With no ABI given, the new one wins."""
    abis = abis_by_pin(matrix, "{}.{}".format(*torch.minor), this_platform())
    if not this_platform().startswith("linux"):
        return next(iter(abis), None)
    return next((name for name in reversed(abis) if torch.abi in (None, abis[name])), None)


def pin_suffix(minor: str, abi: str | None) -> str:
    """How the name of a pinned library ends, as in torch2_5_oldabi."""
    return f"torch{minor.replace('.', '_')}{'_oldabi' * (abi == 'old')}"
