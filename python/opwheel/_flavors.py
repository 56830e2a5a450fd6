"""What the matrix says of the flavors and their pins. The build uses this too."""

from __future__ import annotations

import json
from typing import Any

from ._libtorch import parse_minor


def cuda_flavors(matrix: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {name: row for name, row in matrix["flavors"].items() if row["cuda_major"]}


def cuda_flavors_for(matrix: dict[str, Any], minor: tuple[int, int]) -> dict[str, int]:
    """Those that have a library for this torch, each with its CUDA major."""
    is_stable = minor >= parse_minor(matrix["stable_since"])
    return {
        name: row["cuda_major"]
        for name, row in cuda_flavors(matrix).items()
        if minor in map(parse_minor, row["pins"]) or (is_stable and row["stable"])
    }


def pins_of(matrix: dict[str, Any], flavor: str, platform: str) -> list[str]:
    """The flavor's, as far as torch has them there. A second C++ ABI is named as in 2.5-new."""
    pins = {minor: matrix["pins"][minor] for minor in matrix["flavors"][flavor]["pins"]}
    minors = [minor for minor, pin in pins.items() if platform in pin["wheels"]]
    twice = [minor for minor in minors if len(pins[minor]["linux_x86_64_abis"]) > 1]
    return minors + [f"{minor}-new" for minor in twice if platform == "linux-x86_64"]


def pin_suffix(minor: str, abi: str | None) -> str:
    """How the name of a pinned library ends, as in torch2_5_oldabi."""
    return f"torch{minor.replace('.', '_')}{'_oldabi' * (abi == 'old')}"


def build_info_header(matrix: dict[str, Any], info: dict[str, Any]) -> str:
    """The header that csrc/capi/build_info.cpp includes."""
    flavors = cuda_flavors_for(matrix, parse_minor(info["torch"]))
    extras = ", ".join(f'{{{major}, "{name}"}}' for name, major in flavors.items())
    return (
        f'#define OPWHEEL_BUILD_INFO R"info({json.dumps(info, separators=(",", ":"))})info"\n'
        f'#define OPWHEEL_VERSION "{info["version"]}"\n'
        f'#define OPWHEEL_FLAVOR "{info["flavor"]}"\n'
        f"#define OPWHEEL_CUDA_EXTRAS {extras}\n"
    )
