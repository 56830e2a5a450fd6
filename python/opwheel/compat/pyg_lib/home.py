"""The folder for pyg-lib's data. opwheel itself keeps nothing there."""

import os
from pathlib import Path
from typing import Optional

_chosen: Optional[str] = None


def get_home_dir() -> str:
    """That of `set_home_dir`, or else $PYG_LIB_HOME, or else ~/.cache/pyg_lib."""
    if _chosen is not None:
        return _chosen
    return str(Path(os.environ.get("PYG_LIB_HOME", "~/.cache/pyg_lib")).expanduser())


def set_home_dir(path: str) -> None:
    global _chosen
    _chosen = path
