"""Writes the five drop-in wheels, which carry upstream's names and hold a call of our stand-in."""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.wheel import WheelBuilder

from opwheel._base.drop_ins import MARK, RELEASES, distribution_of, version_of
from opwheel._version import __version__
from tools import ROOT

_MODULE = f"""{MARK}, and not the original package. The code is in opwheel/compat.
from opwheel.compat._drop_in import become_stand_in as _become_stand_in

_become_stand_in(__name__)
"""
# For to_scipy and from_scipy. The original requires it too, and projects count on that.
_ALSO_REQUIRED = {"torch_sparse": ["scipy"]}


def _project(package: str) -> dict[str, Any]:
    name = distribution_of(package)
    summary = f"opwheel's stand-in for {name} {RELEASES[package]}, and not the original"
    description = (
        f"{summary}. The authors of {name} have no part in it, so report its faults to opwheel. "
        f"It makes `import {package}` give opwheel's functions."
    )
    return {
        "name": name,
        "version": version_of(package),
        "description": summary,
        "readme": {"text": description, "content-type": "text/markdown"},
        "license": "MIT",
        "requires-python": ">=3.9",
        "dependencies": [f"opwheel>={__version__}", *_ALSO_REQUIRED.get(package, [])],
        # PyPI refuses a file with this.
        "classifiers": ["Private :: Do Not Upload"],
    }


def write_wheel(package: str, output: Path) -> str:
    with tempfile.TemporaryDirectory() as root:
        Path(root, package).mkdir()
        Path(root, package, "__init__.py").write_bytes(_MODULE.encode())
        # Older lockers refuse metadata of a later version than they know.
        options = {"build": {"targets": {"wheel": {"core-metadata-version": "2.1"}}}}
        builder = WheelBuilder(
            root, config={"project": _project(package), "tool": {"hatch": options}}
        )
        (wheel,) = builder.build(directory=str(output.absolute()))
    return wheel


def main() -> None:
    parser = argparse.ArgumentParser(prog="drop_ins", description=__doc__)
    parser.add_argument("--output", type=Path, default=ROOT / "dist/drop-in", help="a folder")
    output = parser.parse_args().output
    for package in RELEASES:
        print(write_wheel(package, output))


if __name__ == "__main__":
    main()
