"""Finds the libtorch to build against, and prints it as JSON for CMake.

It takes the first of: the pin that --pin names; the folder that --folder or OPWHEEL_LIBTORCH names;
the installed torch; the stable binding's oldest torch. Pins are in matrix.json, and are cached.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from opwheel._base.errors import OpwheelError
from opwheel._base.fetch import fetch_pin
from opwheel._base.libtorch import Libtorch, inspect_libtorch, require_supported
from tools import read_matrix


def installed_torch() -> Path | None:
    """The torch package's folder, found without importing it."""
    locate = "import importlib.util as u; s = u.find_spec('torch'); print(s and s.origin or '')"
    # pip isolates a build through these variables. Looking past them lets a plain `pip install .`
    # build for the torch that the result will run on.
    isolating = ("PYTHONPATH", "PYTHONNOUSERSITE")
    outside = {name: value for name, value in os.environ.items() if name not in isolating}
    for environment in (dict(os.environ), outside):
        output = subprocess.check_output([sys.executable, "-c", locate], env=environment, text=True)
        origin = Path(output.strip().rpartition("\n")[2])
        if origin.is_file():
            return origin.parent
    return None


def describe(libtorch: Libtorch, fetched: bool) -> dict[str, object]:
    return {
        "version": libtorch.build.version,
        "major": libtorch.build.minor[0],
        "minor": libtorch.build.minor[1],
        "abi": libtorch.build.abi,
        "fetched": fetched,
        "include_dir": libtorch.include_dir.as_posix(),
        "library_dir": libtorch.library_dir.as_posix(),
    }


def main() -> int:
    matrix = read_matrix()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", help="a libtorch folder, or that of a torch package")
    parser.add_argument("--pin", help="fetch this pin, as in 2.7 or 2.5-new, and take it")
    parser.add_argument("--platform", help="the pin's, as in macos-arm64; by default this one")
    arguments = parser.parse_args()
    try:
        pin = arguments.pin
        named = fetch_pin(matrix, pin, arguments.platform) if pin else arguments.folder
        chosen = named or os.environ.get("OPWHEEL_LIBTORCH") or installed_torch()
        libtorch = inspect_libtorch(Path(chosen or fetch_pin(matrix, matrix["stable_since"])))
        require_supported(libtorch.build, matrix)
    except (OpwheelError, OSError) as error:
        print(f"opwheel: {error}", file=sys.stderr)
        return 1
    print(json.dumps(describe(libtorch, fetched=not chosen)))
    return 0


if __name__ == "__main__":
    sys.exit(main())
