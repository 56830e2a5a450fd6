"""Writes python/opwheel/schemas.txt from the installed library."""

from __future__ import annotations

from pathlib import Path

from opwheel._loader import load_ops

FILE = Path(__file__).resolve().parent.parent / "python/opwheel/schemas.txt"
HEADER = "# Every op and upstream name that the library defines. `make schemas` writes this file."

if __name__ == "__main__":
    FILE.write_text("\n".join([HEADER, *sorted(load_ops().native.schemas()), ""]))
