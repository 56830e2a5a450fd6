"""The steps that the builds for other platforms share."""

from __future__ import annotations

import argparse
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

import tomllib

from opwheel._base.cache import cache_folder, key_of, make_once
from opwheel._base.errors import OpwheelError
from tools import ROOT, emptied, read_matrix

MATRIX = read_matrix()
# Named here, since pip would judge torch's own markers by this machine, and add CUDA.
FOR_TORCH = ("filelock", "fsspec", "jinja2", "networkx", "numpy", "sympy", "typing-extensions")


def step(title: str) -> None:
    print(f"\n--> {title}", flush=True)


def run(*command: object, **variables: str) -> None:
    """With this environment's programs first on PATH, after those that `variables` may name."""
    words = [str(word) for word in command]
    path = [variables.pop("PATH", ""), str(Path(sys.executable).parent), os.environ["PATH"]]
    environment = {**os.environ, **variables, "PATH": os.pathsep.join(filter(None, path))}
    if subprocess.run(words, cwd=ROOT, env=environment).returncode != 0:
        raise OpwheelError(f"This failed: {shlex.join(words)}")


def require_program(name: str, remedy: str) -> str:
    if found := shutil.which(name):
        return found
    raise OpwheelError(f"This needs {name}. {remedy}")


def cached(name: str, recipe: object, fill: Callable[[Path], None]) -> Path:
    """A folder of the cache, which `fill` makes anew when the recipe changes. It is then moved."""
    entry = cache_folder() / "cross" / f"{name}-{key_of(recipe)[:8]}"

    def make(staging: Path) -> Path:
        step(f"Fetching into {entry}")
        (staging / "entry").rmdir()
        fill(staging / "entry")
        return entry

    work = entry.with_name(f".{name}")
    return make_once(
        work, f"fetch {name}", lambda: entry if entry.is_dir() else None, make, Path.is_dir
    )


def create_conda_prefix(name: str, prefix: Path, *arguments: str) -> None:
    program = os.environ.get("MICROMAMBA", "micromamba")
    micromamba = require_program(program, f"The {name} comes from conda-forge.")
    options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
    # The solver cannot ask a foreign system for its versions.
    versions = {"CONDA_OVERRIDE_GLIBC": "2.28", "CONDA_OVERRIDE_OSX": "11.0"}
    run(micromamba, "create", *options, "--prefix", prefix, *arguments, **versions)


def conda_packages(name: str, *arguments: str) -> Path:
    return cached(name, arguments, lambda prefix: create_conda_prefix(name, prefix, *arguments))


def build_wheel(
    work: Path, tag: str, defines: Mapping[str, object], *more: str, **variables: str
) -> Path:
    """By the project's own build. `tag` is the platform, and `more` has the backend's settings."""
    step(f"Building the wheel for {tag}")
    defines = {**defines, "OPWHEEL_FLAVOR": "cpu"}
    settings = [f"cmake.define.{name}={value}" for name, value in defines.items()]
    settings += [f"build-dir={work / 'cmake'}", *more]
    output = emptied(work / "built")
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", output]
    run(*command, *(f"-C{each}" for each in settings), _PYTHON_HOST_PLATFORM=tag, **variables)
    return next(output.glob(f"*-{tag}.whl"))


def repair(wheel: Path, system: str, architecture: str, **variables: str) -> Path:
    """By the release's command for that system."""
    step("Repairing it")
    config = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["cibuildwheel"][system]
    output = emptied(wheel.parent.with_name("repaired"))
    places = {"wheel": wheel, "dest_dir": output, "delocate_archs": architecture}
    words = shlex.split(config["repair-wheel-command"])
    run(*(word.format(**places) for word in words), **variables)
    return output / wheel.name


def audit(wheel: Path) -> None:
    step(f"Auditing {wheel.name}")
    run(sys.executable, ROOT / "tools/audit", wheel)


def parser_for(description: str | None) -> argparse.ArgumentParser:
    pins = f"{next(iter(MATRIX['pins']))},{MATRIX['stable_since']}"
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--pins", default=pins, help=f"as OPWHEEL_PINS; by default {pins}")
    parser.add_argument("--strict", action="store_true", help="treat warnings as errors")
    return parser


def run_main(main: Callable[[], None]) -> None:
    try:
        main()
    except (OpwheelError, subprocess.CalledProcessError) as error:
        sys.exit(f"{Path(sys.argv[0]).stem}: {error}")
