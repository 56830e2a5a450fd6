"""What the build has put into the package."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

from .errors import OpwheelError


def package_files(pattern: str) -> list[Path]:
    # An editable install keeps what was built in a second folder of the package.
    folders = sys.modules[__name__.partition(".")[0]].__path__
    return sorted({path for folder in folders for path in Path(folder).glob(pattern)})


def cmake_folder() -> Path:
    for config in package_files("cmake/opwheelConfig.cmake"):
        return config.parent
    raise OpwheelError("This copy of opwheel was not built, so it has no CMake package")


def matrix() -> dict[str, Any]:
    for file in package_files("matrix.json"):
        return json.loads(file.read_text())
    raise OpwheelError("This copy of opwheel was not built. Install it with pip.")


def source_folder() -> Path | None:
    """The C++ sources that came in the wheel."""
    return next((file.parent for file in package_files("source/recipe.json")), None)
