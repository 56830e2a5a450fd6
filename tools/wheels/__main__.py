"""Builds the sdist, and this platform's repaired, audited and tested wheels. It resumes."""

from __future__ import annotations

import argparse
import subprocess
import sys
from pathlib import Path
from typing import Any

from opwheel._base.errors import OpwheelError
from opwheel._base.pins import minor_of_pin, pins_of, this_platform
from tools import ROOT, read_matrix

from .builder import Builder
from .config import read_config


def settle_pins(matrix: dict[str, Any], flavors: list[str], asked: str) -> list[str]:
    """One list for all the wheels: Ninja would build again a target that had left and come back."""
    served = {flavor: pins_of(matrix, flavor, this_platform()) for flavor in ("cpu", *flavors)}
    # Only Linux x86-64 has a second ABI, and Intel Macs lack the later torches.
    hosts = [x if x in served["cpu"] else minor_of_pin(x) for x in matrix["host_pins"]]
    groups = {"all": served["cpu"], "hosts": [pin for pin in hosts if pin in served["cpu"]]}
    named = [pin for word in asked.split(",") for pin in groups.get(word.strip(), [word.strip()])]
    if unknown := [pin for pin in named if pin not in served["cpu"]]:
        raise OpwheelError(f"{unknown[0]!r} is not a pin. They are {', '.join(served['cpu'])}.")
    for flavor in flavors:
        if not {*named} & {*served[flavor]}:
            raise OpwheelError(f"{flavor} has none of {asked}, but {', '.join(served[flavor])}")
    wanted = {pin for flavor in flavors for pin in served[flavor]}
    return [pin for pin in served["cpu"] if pin in wanted and pin in named]


def main() -> int:
    matrix = read_matrix()
    has_cuda = this_platform() == "linux-x86_64"
    known = ["sdist", *(flavor for flavor in matrix["flavors"] if has_cuda or flavor == "cpu")]
    parser = argparse.ArgumentParser(prog="wheels", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all: {', '.join(known)}")
    parser.add_argument("--pins", default="all", help="as OPWHEEL_PINS")
    parser.add_argument("--architectures", default="all", help="as OPWHEEL_CUDA_ARCHITECTURES")
    parser.add_argument("--output", type=Path, default=ROOT / "dist")
    parser.add_argument("--no-tests", action="store_true", help="they install a torch")
    parser.add_argument("--strict", action="store_true", help="treat warnings as errors")
    given = parser.parse_args()
    if unknown := [name for name in given.names if name not in known]:
        parser.error(f"{unknown[0]!r} is none of {', '.join(known)}")
    names = [name for name in known if name in (given.names or known)]
    flavors = [name for name in names if name != "sdist"]
    try:
        settings = {
            "OPWHEEL_PINS": ",".join(settle_pins(matrix, flavors, given.pins)),
            "OPWHEEL_CUDA_ARCHITECTURES": given.architectures.replace(";", ","),
            "OPWHEEL_WERROR": "ON" if given.strict else "OFF",
        }
        config, output = read_config(ROOT / "pyproject.toml"), given.output.absolute()
        builder = Builder(ROOT, matrix, config, output, settings, tests=not given.no_tests)
        if builder.tests and flavors and "cpu" not in flavors and not builder.own_wheels():
            raise OpwheelError(f"The test of {flavors[0]} needs opwheel's wheel. Name cpu too.")
        if "sdist" in names:
            builder.make_sdist()
        for flavor in flavors:
            builder.make_wheel(flavor)
    except (OpwheelError, subprocess.CalledProcessError) as error:
        print(f"wheels: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
