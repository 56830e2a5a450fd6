"""Finds the libtorch to build against, and prints it as JSON for CMake.

It takes the first of: the pin that --pin names; the folder that --folder or OPWHEEL_LIBTORCH names;
the installed torch; the stable binding's oldest torch. Pins are in matrix.json, and are cached.
"""

from __future__ import annotations

import argparse
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "python"))

from opwheel._errors import OpwheelError  # noqa: E402
from opwheel._libtorch import Libtorch, inspect_libtorch  # noqa: E402

# What a build needs, and two small libraries with which the oldest pins also load.
KEPT = re.compile(
    r"torch/(include/.*[^/]|lib/(lib)?(torch_cpu|c10)\.(so|dylib|lib)|lib/lib(gomp|cudart)-.*)"
)


def cache_folder() -> Path:
    if named := os.environ.get("OPWHEEL_CACHE"):
        return Path(named).expanduser().resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "opwheel"


def installed_torch() -> Path | None:
    """The torch package's folder, found without importing it."""
    locate = "import importlib.util as u; s = u.find_spec('torch'); print(s and s.origin or '')"
    # pip isolates a build through these variables. Looking past them lets a plain `pip install .`
    # build for the torch that the result will run on.
    isolating = ("PYTHONPATH", "PYTHONNOUSERSITE")
    outside = {name: value for name, value in os.environ.items() if name not in isolating}
    for environment in (dict(os.environ), outside):
        output = subprocess.check_output([sys.executable, "-c", locate], env=environment, text=True)
        origin = Path(output.strip().rpartition("\n")[2])
        if origin.is_file():
            return origin.parent
    return None


def this_platform() -> str:
    system = platform.system().lower().replace("darwin", "macos")
    return f"{system}-{platform.machine().lower().replace('amd64', 'x86_64')}"


def download_wheel(release: str, wheel: dict[str, Any], python: str, folder: Path) -> Path:
    requirements = folder / "requirements.txt"
    hashes = " ".join(f"--hash=sha256:{digest}" for digest in wheel["sha256"])
    # "===" keeps out local versions, such as +cpu, which have other hashes.
    requirements.write_text(f"torch==={release} {hashes}\n")
    command = [sys.executable, "-m", "pip", "download", "--no-deps", "--require-hashes"]
    command += ["--only-binary=:all:", "--python-version", python, "--platform", wheel["tag"]]
    command += ["--dest", str(folder), "--requirement", str(requirements)]
    if subprocess.run(command, stdout=sys.stderr).returncode != 0:
        raise OpwheelError(
            f"pip could not fetch torch {release} (see above). Install torch first, "
            "or set OPWHEEL_LIBTORCH to a libtorch folder."
        )
    return next(folder.glob("torch-*.whl"))


def unpack_wheel(matrix: dict[str, Any], pin: dict[str, Any], staging: Path) -> None:
    wheel = pin["wheels"][this_platform()]
    downloaded = download_wheel(pin["release"], wheel, matrix["wheel_python"], staging)
    with zipfile.ZipFile(downloaded) as archive:
        archive.extractall(staging, [name for name in archive.namelist() if KEPT.fullmatch(name)])


def unpack_conda_package(package: str, staging: Path) -> None:
    micromamba = shutil.which(os.environ.get("MICROMAMBA", "micromamba"))
    if not micromamba:
        raise OpwheelError(f"{package} comes from conda-forge, and needs micromamba")
    command = [micromamba, "create", "--yes", "--quiet", "--no-deps", "--override-channels"]
    command += ["--channel", "conda-forge", "--prefix", str(staging / "torch"), package]
    if subprocess.run(command, stdout=sys.stderr).returncode != 0:
        raise OpwheelError(f"micromamba could not fetch {package} (see above)")


def fetch_pin(matrix: dict[str, Any], name: str) -> Path:
    """The headers and core libraries of a pin: a minor, or one with "-new" for its second ABI."""
    minor = name.removesuffix("-new")
    if minor not in matrix["pins"]:
        raise OpwheelError(f"{name!r} is not a pin. The pins are {', '.join(matrix['pins'])}.")
    pin = matrix["pins"][minor]
    if this_platform() not in pin["wheels"]:
        raise OpwheelError(
            f"torch {pin['release']} has no wheel for {this_platform()}. Install a torch first, "
            "or set OPWHEEL_LIBTORCH to a libtorch folder."
        )
    # torch's wheels have one ABI for each minor, and only Linux has an old one.
    from_conda = name != minor and sys.platform == "linux"
    if from_conda and "new_abi_conda_package" not in pin:
        raise OpwheelError(f"{name!r} is not a pin: torch {minor} comes in one C++ ABI only")
    release = pin["release"] + ("-new" if from_conda else "")
    target = cache_folder() / "libtorch" / f"{release}-{this_platform()}"
    if target.is_dir():
        return target

    print(f"Fetching torch {release}, for its headers, into {target}", file=sys.stderr, flush=True)
    target.parent.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix="partial-", dir=target.parent))
    try:
        if from_conda:
            unpack_conda_package(pin["new_abi_conda_package"], staging)
        else:
            unpack_wheel(matrix, pin, staging)
        # The folder appears whole or not at all. Another build may have been faster.
        try:
            (staging / "torch").rename(target)
        except OSError:
            if not target.is_dir():
                raise
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    return target


def describe(libtorch: Libtorch, fetched: bool) -> dict[str, object]:
    return {
        "version": libtorch.build.version,
        "major": libtorch.build.minor[0],
        "minor": libtorch.build.minor[1],
        "abi": libtorch.build.abi,
        "fetched": fetched,
        "include_dir": libtorch.include_dir.as_posix(),
        "library_dir": libtorch.library_dir.as_posix(),
    }


def main() -> int:
    matrix = json.loads((ROOT / "tools" / "matrix.json").read_text())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", help="a libtorch folder, or that of a torch package")
    parser.add_argument("--pin", help="fetch this pin, as in 2.7 or 2.5-new, and take it")
    arguments = parser.parse_args()
    try:
        named = fetch_pin(matrix, arguments.pin) if arguments.pin else arguments.folder
        chosen = named or os.environ.get("OPWHEEL_LIBTORCH") or installed_torch()
        libtorch = inspect_libtorch(Path(chosen or fetch_pin(matrix, matrix["stable_since"])))
        oldest = next(iter(matrix["pins"]))
        if libtorch.build.minor < tuple(map(int, oldest.split("."))):
            raise OpwheelError(
                f"{chosen} holds {libtorch.build}, but {oldest} is the oldest that works"
            )
    except (OpwheelError, OSError) as error:
        print(f"opwheel: {error}", file=sys.stderr)
        return 1
    print(json.dumps(describe(libtorch, fetched=not chosen)))
    return 0


if __name__ == "__main__":
    sys.exit(main())
