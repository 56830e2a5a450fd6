"""Lists the CUDA kernels that spill registers, and fails if there is one.

It reads what ptxas said as a flavor was built, for each architecture of that build.
"""

from __future__ import annotations

import argparse
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

# A function that was not inlined has properties too, but no architecture or registers of its own.
_FUNCTION = re.compile(
    r"(?:for '(?P<architecture>sm_\w+)'\n.*)?Function properties for (?P<name>\S+)\n"
    r"\s*(?P<stack>\d+) bytes stack frame, (?P<stores>\d+) bytes spill stores, (?P<loads>\d+).*"
    r"(?:\n.*Used (?P<registers>\d+) registers)?"
)


@dataclass(frozen=True)
class Usage:
    name: str
    architecture: str
    registers: str
    stack: int
    spilled: int


def usages_in(report: str) -> Iterator[Usage]:
    architecture = "?"
    for found in _FUNCTION.finditer(report):
        architecture = found["architecture"] or architecture
        spilled = max(int(found["stores"]), int(found["loads"]))
        registers = found["registers"] or "-"
        yield Usage(found["name"], architecture, registers, int(found["stack"]), spilled)


def print_table(usages: list[Usage]) -> None:
    mangled = "\n".join(each.name for each in usages)
    names = subprocess.check_output(["c++filt", "--no-params"], input=mangled, text=True)
    print(f"{'':<7} registers  stack  spilled  (bytes)")
    for each, name in zip(usages, names.splitlines()):
        name = re.sub(r"opwheel::(kernels::)?|\(anonymous namespace\)::", "", name)
        print(f"{each.architecture:<7}{each.registers:>10}{each.stack:>7}{each.spilled:>9}  {name}")


def usages_of_build(folder: Path) -> list[Usage]:
    objects = shlex.split((folder / "objects.txt").read_text())
    reports = [Path(f"{each}.ptxas") for each in objects if Path(each).stem.endswith(".cu")]
    return [usage for report in reports for usage in usages_in(report.read_text())]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="each a flavor's, in a build folder")
    parser.add_argument("--all", action="store_true", help="list every kernel")
    arguments = parser.parse_args()
    status = 0
    for folder in arguments.folders:
        try:
            usages = usages_of_build(folder)
        except OSError as error:
            parser.error(f"{folder} holds no finished build of a flavor ({error})")
        if not usages:
            parser.error(f"ptxas reported no kernel in {folder}")
        spilling = [each for each in usages if each.spilled]
        if listed := usages if arguments.all else spilling:
            print_table(listed)
        kernels, architectures = {x.name for x in usages}, {x.architecture for x in usages}
        print(
            f"{folder.name}: {len({each.name for each in spilling})} of {len(kernels)} kernels "
            f"spill, on {', '.join(sorted(architectures))}"
        )
        status |= bool(spilling)
    return status


if __name__ == "__main__":
    sys.exit(main())
