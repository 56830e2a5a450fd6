"""Audits wheels and libraries of any platform. Prints a line for each fault."""

from __future__ import annotations

import argparse
import runpy
import sys
from pathlib import Path

if not __package__:
    runpy.run_path(str(Path(__file__).parents[1] / "__main__.py"))

from tools.audit.files import audit_file


def main() -> int:
    parser = argparse.ArgumentParser(prog="audit", description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="WHEEL_OR_LIBRARY")
    parser.add_argument(
        "--complete", action="store_true", help="each wheel is to have all that the matrix lists"
    )
    given = parser.parse_args()
    faults = [line for file in given.files for line in audit_file(file, given.complete)]
    print("\n".join(faults) or f"No fault in {', '.join(file.name for file in given.files)}")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
