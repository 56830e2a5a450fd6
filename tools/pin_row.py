"""Prints the row of tools/matrix.json that pins a torch release, from what pip finds."""

from __future__ import annotations

import argparse
import json
import runpy
import subprocess
import sys
from pathlib import Path
from typing import Any

if not __package__:
    runpy.run_path(str(Path(__file__).with_name("__main__.py")))

from tools import read_matrix


def find_wheel(release: str, python: str, tag: str) -> dict[str, Any] | None:
    # pip counts a macOS tag down to older systems, and torch's may be later than ours.
    tag = tag.replace("macosx_11_", "macosx_99_")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--dry-run", "--report", "-"]
    pip += ["--ignore-installed", "--no-deps", "--only-binary=:all:", "--python-version", python]
    found = subprocess.run([*pip, "--platform", tag, f"torch==={release}"], stdout=subprocess.PIPE)
    if found.returncode != 0:
        return None
    download = json.loads(found.stdout)["install"][0]["download_info"]
    tags = download["url"].removesuffix(".whl").rpartition("-")[2]
    return {"tag": tags.split(".")[0], "sha256": [download["archive_info"]["hashes"]["sha256"]]}


def main() -> int:
    matrix = read_matrix()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", help="as in 2.11.0")
    parser.add_argument(
        "--python", default=matrix["wheel_python"], help="a version that this torch has wheels for"
    )
    given = parser.parse_args()
    release, python = given.release, given.python
    wheels = {}
    for platform, row in sorted(matrix["platforms"].items()):
        if wheel := find_wheel(release, python, row["wheel_tag"]):
            wheels[platform] = wheel
        else:
            print(f"pin_row: no wheel for {platform} and Python {python}", file=sys.stderr)
    if not wheels:
        print("pin_row: a later torch may need a later --python", file=sys.stderr)
        return 1
    # Every torch from 2.7 on has the new ABI, and the earlier ones have their rows.
    pin = {"release": release, "linux_x86_64_abis": ["new"], "wheels": wheels}
    if python != matrix["wheel_python"]:
        pin["python"] = python
    print(f'"{".".join(release.split(".")[:2])}": {json.dumps(pin)}')
    return 0


if __name__ == "__main__":
    sys.exit(main())
