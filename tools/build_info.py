"""Prints a library's build_info.h, for CMake. The argument is its build info, as JSON."""

from __future__ import annotations

import json
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "python"))

from opwheel._flavors import build_info_header  # noqa: E402

if __name__ == "__main__":
    matrix = json.loads((ROOT / "tools" / "matrix.json").read_text())
    print(build_info_header(matrix, json.loads(sys.argv[1])), end="")
