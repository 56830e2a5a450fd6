"""What is installed under an upstream package's name: that package, our stand-in, or nothing."""

from __future__ import annotations

import importlib.util
from importlib.machinery import ModuleSpec
from pathlib import Path

from .._base.drop_ins import MARK

INSTALLED, STAND_IN, MISSING = "installed", "opwheel's stand-in", "not installed"

STAND_INS = Path(__file__).parents[1] / "compat"


def module_with_ops(package: str) -> str:
    """The one whose import defines the package's op names."""
    return "detectron2._C" if package == "detectron2" else package


def is_stand_in(spec: ModuleSpec | None) -> bool:
    """Runs none of its code. It goes by the file itself, which conda may have overwritten."""
    if spec is None or spec.origin is None:
        return False
    file = Path(spec.origin)
    if file.parent.parent == STAND_INS:
        return True
    return file.is_file() and file.read_bytes().startswith(MARK.encode())


def _find(package: str) -> ModuleSpec | None:
    try:
        return importlib.util.find_spec(package)
    except ValueError:  # a mock in sys.modules
        return None


def is_installed(package: str) -> bool:
    """Runs none of its code. A mere folder of that name does not count."""
    spec = _find(package)
    return spec is not None and spec.origin is not None


def import_upstream(package: str) -> str:
    """Lets the real package take its names now, since later it would abort the process.

    Returns its state, in words. A stand-in takes no names from us, and so is not imported.
    """
    try:
        spec = _find(package)
        if is_stand_in(spec):
            return STAND_IN
        # A mere folder, such as a clone. Imported, it would hide the package within it.
        if spec is not None and spec.origin is None:
            return MISSING
        importlib.import_module(package)
        importlib.import_module(module_with_ops(package))
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == package:
            return MISSING
        return f"installed but broken ({type(error).__name__}: {' '.join(str(error).split())})"
    return INSTALLED
