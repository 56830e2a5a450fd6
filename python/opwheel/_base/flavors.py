"""What the matrix says of the flavors. The build uses this too."""

from __future__ import annotations

import json
from typing import Any

from .libtorch import parse_minor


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
