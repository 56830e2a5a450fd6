"""Fails if code for a wider instruction set could reach a baseline caller through the linker.

See Note [Instruction sets] in csrc/kernels/common/cpu.h. It reads a Linux build folder, with nm.
"""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
from pathlib import Path

# An entry point names its instruction set, and 0 is the baseline.
OWN_ENTRY_POINT = re.compile(r"<\(opwheel::kernels::Isa\)[1-9]>")


def shared_functions(object_file: Path) -> list[str]:
    command = ["nm", "--defined-only", "--extern-only", "--demangle", str(object_file)]
    rows = [line.split(" ", 2) for line in subprocess.check_output(command, text=True).splitlines()]
    return [name for _, kind, name in rows if kind in "TW" and not OWN_ENTRY_POINT.search(name)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    objects = sorted(parser.parse_args().build.glob("CMakeFiles/simd_*.dir/**/*.o"))
    if not objects:
        parser.error("the folder holds no compiled kernels")
    wider = [file for file in objects if "simd_baseline.dir" not in file.parts]
    leaks = [f"{file}: {name}" for file in wider for name in shared_functions(file)]
    print("\n".join(leaks) or f"{len(wider)} object files share no function with baseline code")
    return 1 if leaks else 0


if __name__ == "__main__":
    sys.exit(main())
