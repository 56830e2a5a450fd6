"""Writes the project of a CUDA flavor's distribution, which pip then builds like any other.

A pyproject.toml has one name, so each flavor needs its own. All build the one CMake project.
"""

from __future__ import annotations

import argparse
import json
import os
import runpy
import shutil
from pathlib import Path

if not __package__:
    runpy.run_path(str(Path(__file__).with_name("__main__.py")))

from opwheel._base.flavors import cuda_flavors
from opwheel._version import __version__
from tools import ROOT, read_matrix

_PYPROJECT = """\
[build-system]
requires = ["scikit-build-core>=0.11", "pip"]
build-backend = "scikit_build_core.build"

[project]
name = "{distribution}"
version = "{version}"
description = "opwheel's libraries for a torch that is built for CUDA {cuda_major}"
license = "MIT"
license-files = ["LICENSE"]
requires-python = ">=3.9"
# None, not even opwheel, which requires torch: a flavor must never replace the user's torch.
dependencies = []

[tool.scikit-build]
minimum-version = "build-system.requires"
cmake.version = ">=3.24"
cmake.source-dir = {source}
build.targets = ["flavor"]
install.components = ["flavor"]
wheel.packages = []
wheel.py-api = "py3"

# Each is always given, since the build folder may remember another flavor's.
[tool.scikit-build.cmake.define]
OPWHEEL_FLAVOR = "{flavor}"
OPWHEEL_PINS = {{ env = "OPWHEEL_PINS", default = "all" }}
OPWHEEL_CUDA_ARCHITECTURES = {{ env = "OPWHEEL_CUDA_ARCHITECTURES", default = "all" }}
"""


def main() -> None:
    rows = cuda_flavors(read_matrix())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flavor", choices=rows)
    parser.add_argument("folder", type=Path, help="where to write it")
    arguments = parser.parse_args()
    flavor, folder = arguments.flavor, arguments.folder.resolve()
    if folder == ROOT:
        parser.error("the folder is opwheel's own")

    folder.mkdir(parents=True, exist_ok=True)
    # Relative, so that the tree can be copied into a container.
    source = json.dumps(Path(os.path.relpath(ROOT, folder)).as_posix(), ensure_ascii=False)
    text = _PYPROJECT.format(**rows[flavor], flavor=flavor, version=__version__, source=source)
    (folder / "pyproject.toml").write_text(text, encoding="utf-8")
    shutil.copy(ROOT / "LICENSE", folder)


if __name__ == "__main__":
    main()
