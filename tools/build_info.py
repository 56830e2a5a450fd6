"""Prints a library's build_info.h, for CMake. The argument is its build info, as JSON."""

from __future__ import annotations

import json
import sys

from opwheel._base.flavors import build_info_header
from tools import read_matrix

if __name__ == "__main__":
    matrix = read_matrix()
    print(build_info_header(matrix, json.loads(sys.argv[1])), end="")
