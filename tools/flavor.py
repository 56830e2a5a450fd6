"""Settles what a flavor's build is made of, and prints it as JSON for CMake."""

from __future__ import annotations

import argparse
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from opwheel._base.errors import OpwheelError
from opwheel._base.flavors import cuda_flavors
from opwheel._base.libtorch import parse_minor
from opwheel._base.pins import pins_of, this_platform
from opwheel._jit.cuda import Toolkit, find_toolkit
from tools import read_matrix


def output_of(*command: str | Path) -> str:
    try:
        return subprocess.check_output(command, text=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise OpwheelError(f"{command[0]} cannot be run ({error})") from None


def nvcc_version(toolkit: Toolkit) -> str:
    found = re.search(r"\bV(\d+\.\d+\.\d+)", output_of(toolkit.nvcc, "--version"))
    if not found:
        raise OpwheelError(f"{toolkit.nvcc} tells no version")
    return found[1]


def settle_flavor(matrix: dict[str, Any], asked: str, nvcc: str) -> str:
    """Any toolkit of a flavor's CUDA major can build it. `auto` takes the nearest flavor."""
    rows, (major, minor) = cuda_flavors(matrix), parse_minor(nvcc)
    possible = [name for name, row in rows.items() if row["cuda_major"] == major]
    if not possible or asked not in (*possible, "auto"):
        raise OpwheelError(
            f"OPWHEEL_FLAVOR is {asked}, but nvcc {nvcc} builds {' or '.join(possible) or 'none'}. "
            "Set CUDA_HOME to another toolkit."
        )
    if asked != "auto":
        return asked
    return min(possible, key=lambda name: abs(parse_minor(rows[name]["toolkit"])[1] - minor))


def settle_architectures(row: dict[str, Any], asked: str) -> list[int]:
    if asked in ("", "all"):
        return row["architectures"]
    if asked == "native":
        asked = output_of("nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader")
    words = re.findall(r"[^\s,;]+", asked)
    if not words or not all(re.fullmatch(r"(sm_)?\d{1,2}\.?\d", word) for word in words):
        raise OpwheelError(
            f"The CUDA architectures are {asked.strip()!r}. "
            "Set OPWHEEL_CUDA_ARCHITECTURES to all, native, or a list such as 80,90."
        )
    return sorted({int(re.sub(r"\D", "", word)) for word in words})


def describe(
    matrix: dict[str, Any], flavor: str, home: str, architectures: str, target: str
) -> dict[str, Any]:
    if flavor == "cpu":
        return {"name": flavor, "pins": ",".join(pins_of(matrix, flavor, target))}
    if flavor not in (*matrix["flavors"], "auto"):
        known = ", ".join(matrix["flavors"])
        raise OpwheelError(f"OPWHEEL_FLAVOR is {flavor!r}, but takes {known} or auto")
    toolkit = Toolkit(Path(home).absolute()) if home else find_toolkit()
    if not toolkit:
        raise OpwheelError(f"OPWHEEL_FLAVOR is {flavor}, but nvcc was not found. Set CUDA_HOME.")
    version = nvcc_version(toolkit)
    flavor = settle_flavor(matrix, flavor, version)
    row = matrix["flavors"][flavor]
    # cuda_toolkit.sh puts a GCC beside an nvcc that is too old for the system's.
    beside = toolkit.home / "gcc/bin/g++"
    host_compiler = os.environ.get("CUDAHOSTCXX") or (str(beside) if beside.is_file() else "")
    return {
        "name": flavor,
        "pins": ",".join(pins_of(matrix, flavor, target)),
        "stable": row["stable"],
        "home": toolkit.home.as_posix(),
        "nvcc": toolkit.nvcc.as_posix(),
        "nvcc_version": version,
        "host_compiler": host_compiler,
        "architectures": ",".join(map(str, settle_architectures(row, architectures))),
    }


def main() -> int:
    matrix = read_matrix()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flavor", default="", help="one of the matrix, or auto: the toolkit's")
    parser.add_argument("--cuda-home", default="", help="by default CUDA_HOME, or nvcc's")
    parser.add_argument("--architectures", default="", help="all, native, or as in 80,90")
    parser.add_argument("--platform", default="", help="as in macos-arm64; by default this one")
    given = parser.parse_args()
    flavor, target = given.flavor or "cpu", given.platform or this_platform()
    try:
        found = describe(matrix, flavor, given.cuda_home, given.architectures, target)
    except OpwheelError as error:
        print(f"opwheel: {error}", file=sys.stderr)
        return 1
    print(json.dumps(found))
    return 0


if __name__ == "__main__":
    sys.exit(main())
