"""Installs a wheel beside PyPI's torch, one environment at a time, and runs the contract.

Building is forbidden, so what passes is the wheel's own library. It needs uv. A flavor's wheel also
needs opwheel's, which is looked for beside it and in dist/.
"""

from __future__ import annotations

import argparse
import json
import os
import runpy
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

if not __package__:
    runpy.run_path(str(Path(__file__).with_name("__main__.py")))

from opwheel._base.errors import OpwheelError
from opwheel._base.fetch import python_of_pin
from opwheel._base.pins import abis_by_pin, pin_suffix
from tools import ROOT, read_matrix
from tools.host_packages.natives import flavor_of, platform_of

# Prints torch's version, the library that Python takes unasked, and the flavor's that fit.
_ASK = """
import json, sys
from opwheel._library.choice import choose_for_host, choose_for_python
own = choose_for_python()
fitting = choose_for_python(flavor=sys.argv[1]), choose_for_host(own.torch, flavor=sys.argv[1])
print(json.dumps([own.torch.version, *(str(each.library.path) for each in (own, *fitting))]))
"""
# They would put another library, or another opwheel, in the place of the wheel's.
_MISLEADING = ("OPWHEEL_LIBRARY", "PYTHONPATH")


def torches_served(matrix: dict[str, Any], wheel: Path) -> list[str]:
    with zipfile.ZipFile(wheel) as archive:
        prefix = f"opwheel/lib/libopwheel_{flavor_of(wheel)}_"
        files = [name.removeprefix(prefix) for name in archive.namelist() if prefix in name]
    stems = {file.partition(".")[0] for file in files}

    def has_pin(minor: str) -> bool:
        # PyPI's torch is the one whose pin is named as the minor.
        abi = abis_by_pin(matrix, minor, platform_of(wheel)).get(minor)
        return bool(abi) and pin_suffix(minor, abi) in stems

    stable = [matrix["stable_since"], *matrix["later_torches"]] if "stable" in stems else []
    return list(dict.fromkeys([*filter(has_pin, matrix["pins"]), *stable]))


def settle_torches(served: list[str], asked: str) -> list[str]:
    groups = {"all": served, "oldest": served[:1], "newest": served[-1:]}
    named = [minor for word in asked.split(",") for minor in groups.get(word, [word])]
    if not named or not {*named} <= {*served}:
        raise OpwheelError(
            f"--torch is {asked}, but the wheel serves {', '.join(served) or 'none'}"
        )
    return list(dict.fromkeys(named))


def wheels_to_install(wheel: Path) -> list[Path]:
    if flavor_of(wheel) == "cpu":
        return [wheel]
    name = "opwheel-" + wheel.name.partition("-")[2]
    for folder in wheel.parent, ROOT / "dist":
        if (folder / name).is_file():
            return [folder / name, wheel]
    raise OpwheelError(f"{wheel.name} needs {name}, which is neither beside it nor in dist/")


def install(matrix: dict[str, Any], minor: str, wheel: Path, venv: Path, cached: bool) -> Path:
    # The oldest pins know no later Python or NumPy.
    base = python_of_pin(matrix, minor) if minor in matrix["pins"] else sys.executable
    numpy = "numpy<2" if base == matrix["wheel_python"] else "numpy"
    uv = [sys.executable, "-m", "uv", "--quiet", "--no-config", *["--no-cache"] * (not cached)]
    subprocess.run([*uv, "venv", "--python", base, venv], check=True)
    python = venv / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    requirements = [f"torch=={minor}.*", numpy, "pytest", *map(str, wheels_to_install(wheel))]
    options = ["--only-binary=:all:", f"--python={python}"]
    subprocess.run([*uv, "pip", "install", *options, *requirements], check=True)
    return python


def run_contract(python: Path, flavor: str, folder: Path) -> list[tuple[str, bool]]:
    """Once for each of the flavor's libraries that fit: on the stable floor there are two."""
    variables = {name: value for name, value in os.environ.items() if name not in _MISLEADING}
    # The cache is empty, so no library that was built before can stand in. CI makes a skip fail.
    variables.update(OPWHEEL_NO_BUILD="1", OPWHEEL_CACHE=str(folder / "cache"), CI="true")
    ask = [str(python), "-W", "ignore", "-c", _ASK, flavor]
    version, own, *fitting = json.loads(subprocess.check_output(ask, env=variables, cwd=folder))
    pytest = [str(python), "-m", "pytest", "-q", "-pno:cacheprovider", str(ROOT / "tests/contract")]
    results = []
    for library in dict.fromkeys(fitting):
        named = {} if library == own else {"OPWHEEL_LIBRARY": library}
        status = subprocess.run(pytest, env={**variables, **named}, cwd=folder).returncode
        how = "named" if named else "chosen"
        results.append((f"torch {version}, {Path(library).name} ({how})", status == 0))
    return results


def check(matrix: dict[str, Any], wheel: Path, minors: list[str]) -> list[tuple[str, bool]]:
    results = []
    for minor in minors:
        print(f"\n--> {wheel.name} beside torch {minor}", flush=True)
        with tempfile.TemporaryDirectory(prefix="opwheel-") as temporary:
            folder = Path(temporary)
            try:
                # Each torch would leave gigabytes in uv's cache.
                python = install(matrix, minor, wheel, folder / "venv", cached=len(minors) <= 2)
                results += run_contract(python, flavor_of(wheel), folder)
            except subprocess.CalledProcessError:
                results.append((f"torch {minor}, which did not install or load", False))
    return results


def main() -> int:
    matrix = read_matrix()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("--torch", default="all", help="all, oldest, newest, or as in 2.4,2.5")
    given = parser.parse_args()
    try:
        wheel = given.wheel.absolute()
        results = check(matrix, wheel, settle_torches(torches_served(matrix, wheel), given.torch))
    except (OpwheelError, OSError, zipfile.BadZipFile) as error:
        print(f"check_wheel: {error}", file=sys.stderr)
        return 1
    print()
    for what, passed in results:
        print("passed" if passed else "FAILED", what)
    return 0 if all(passed for _, passed in results) else 1


if __name__ == "__main__":
    sys.exit(main())
