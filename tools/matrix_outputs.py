"""Rewrites all that derives from tools/matrix.json and from python/opwheel/_version.py."""

from __future__ import annotations

import argparse
import re
import runpy
import sys
from pathlib import Path
from typing import Any

if not __package__:
    runpy.run_path(str(Path(__file__).with_name("__main__.py")))

from opwheel._base.errors import OpwheelError
from opwheel._base.flavors import cuda_flavors
from opwheel._version import __version__
from tools import ROOT, read_matrix
from tools.release.extras import line_of_extra
from tools.release.matrix import jobs_of
from tools.release.support import flavors_table, support_table

_MAVEN_VERSION = r"<artifactId>opwheel-djl</artifactId>\s*<version>([^<]*)"


def _between_marks(name: str) -> str:
    return rf"(?s)^<!-- {name}: .*?-->\n(.*?)^<!-- end -->"


def outputs_of(matrix: dict[str, Any]) -> dict[str, dict[str, str]]:
    """For each file, patterns whose one group is derived, each with the text that belongs there."""
    jobs = jobs_of(matrix)
    extras = "".join(
        line_of_extra([job for job in jobs if job.flavor == name]) for name in cuda_flavors(matrix)
    )
    return {
        "pyproject.toml": {
            r'^version = "(.*)"': __version__,
            r"^# tools/matrix_outputs\.py writes .*\n((?:cu\d+ = .*\n)*)": extras,
        },
        "hosts/java/pom.xml": {_MAVEN_VERSION: __version__},
        "docs/java.md": {_MAVEN_VERSION: __version__},
        "docs/wheels.md": {
            r"^opwheel\[\w+\]==(.*)": __version__,
            r'^dependencies = \["opwheel==(.*?)"': __version__,
            r'^dependencies = .*"opwheel-\w+==(.*)"': __version__,
        },
        "docs/platforms.md": {
            _between_marks("support"): support_table(matrix),
            _between_marks("flavors"): flavors_table(matrix),
        },
    }


def stale_files(matrix: dict[str, Any]) -> dict[str, str]:
    """Each with its new text."""
    stale = {}
    for name, parts in outputs_of(matrix).items():
        text = old = (ROOT / name).read_text(encoding="utf-8")
        for pattern, part in parts.items():
            found = re.search(pattern, text, re.MULTILINE)
            if not found:
                raise OpwheelError(f"{name} has no place that matches {pattern}")
            text = text[: found.start(1)] + part + text[found.end(1) :]
        if text != old:
            stale[name] = text
    return stale


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing; fail if one is stale")
    check = parser.parse_args().check
    try:
        stale = stale_files(read_matrix())
    except OpwheelError as error:
        print(f"matrix_outputs: {error}", file=sys.stderr)
        return 1
    if check and stale:
        print(f"Stale: {', '.join(stale)}. Run tools/matrix_outputs.py.", file=sys.stderr)
        return 1
    for name, text in stale.items():
        (ROOT / name).write_bytes(text.encode())
        print("Wrote", name)
    return 0


if __name__ == "__main__":
    sys.exit(main())
