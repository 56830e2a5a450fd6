"""What builds, checks and releases opwheel. `python tools NAME` runs one of them."""

from __future__ import annotations

import json
import shutil
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]


def read_matrix() -> dict[str, Any]:
    return json.loads((ROOT / "tools/matrix.json").read_text())


def emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder
