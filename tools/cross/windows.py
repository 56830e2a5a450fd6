"""Builds, repairs and audits a Windows wheel on Linux, and tests it under wine.

Run it with the Python of `make env-cross`. The compiler is zig's, whose MinGW target can build the
stable binding alone. Arguments that it does not know go to pytest, in place of the usual folders.
"""

from __future__ import annotations

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import tomllib

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "python"))

from windows_wine import windows_path, windows_python  # noqa: E402

from opwheel._cache import cache_folder  # noqa: E402
from opwheel._errors import OpwheelError  # noqa: E402
from opwheel._progress import say  # noqa: E402

BUILD = ROOT / "build/cross/windows"
MATRIX = json.loads((ROOT / "tools/matrix.json").read_text())
PIN = MATRIX["stable_since"]
TESTS = ["tests/contract", "tests/shim/test_binaries.py", "tests/shim/test_windows_loader.py"]
TESTS += ["tests/shim/test_c_api.py", "tests/shim/test_looked_up_symbols.py"]


def step(title: str) -> None:
    print(f"\n==> {title}", flush=True)


def run(*command: str | Path, **variables: str) -> None:
    """With this environment's tools first on PATH."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    zig_cache = str(cache_folder() / "cross/zig")
    environment = {"ZIG_GLOBAL_CACHE_DIR": zig_cache, **os.environ, "PATH": path, **variables}
    subprocess.run(command, env=environment, check=True)


def compiler(language: str) -> list[str]:
    zig = metadata.distribution("ziglang").locate_file("ziglang/zig")
    return [str(zig), language, "--target=x86_64-windows-gnu"]


def emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def build_wheel(werror: str) -> Path:
    definitions = {
        "CMAKE_SYSTEM_NAME": "Windows",
        "CMAKE_SYSTEM_PROCESSOR": "AMD64",
        # ccache cannot tell what zig is.
        "CMAKE_CXX_COMPILER_LAUNCHER": "",
        # For CMake's trials too: zig takes minutes to build its C++ library for each set of these.
        "CMAKE_CXX_FLAGS": "-O3 -s",
        "OPWHEEL_FLAVOR": "cpu",
        "OPWHEEL_PINS": PIN,
        "OPWHEEL_PLATFORM": "windows-x86_64",
        "OPWHEEL_WERROR": werror,
    }
    settings = [f"-Ccmake.define.{name}={value}" for name, value in definitions.items()]
    settings += [f"-Cbuild-dir={BUILD / 'cmake'}", "-Cinstall.strip=false"]
    output = emptied(BUILD / "built")
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", f"--outdir={output}"]
    cxx = shlex.join(compiler("c++"))
    run(*command, *settings, ROOT, CXX=cxx, _PYTHON_HOST_PLATFORM="win-amd64")
    (wheel,) = output.glob("*-py3-none-win_amd64.whl")
    return wheel


def run_as_cibuildwheel(option: str, **places: Path) -> None:
    table = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["cibuildwheel"]
    # delvewheel's lists have the separator of the system that it runs on.
    words = shlex.split({**table, **table["windows"]}[option].replace(";", os.pathsep))
    run(*(word.format(project=ROOT, **places) for word in words))


def repair(wheel: Path) -> Path:
    output = emptied(BUILD / "dist")
    run_as_cibuildwheel("repair-wheel-command", wheel=wheel, dest_dir=output)
    (repaired,) = output.glob("*.whl")
    return repaired


def test(wheel: Path, arguments: list[str]) -> None:
    with windows_python(MATRIX["pins"][PIN]["release"], BUILD / "wine") as python:
        install = ["install", "--quiet", "--no-index", "--no-deps", "--force-reinstall"]
        install += ["--no-warn-script-location", "--disable-pip-version-check"]
        python.run("-m", "pip", *install, windows_path(wheel), cwd=ROOT)
        python.run("-m", "pytest", "-q", *arguments, cwd=ROOT, OPWHEEL_NO_BUILD="1")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--werror", choices=["ON", "OFF"], default="OFF", help="as OPWHEEL_WERROR")
    given, for_pytest = parser.parse_known_args()
    try:
        step("Building the stable library for Windows")
        wheel = build_wheel(given.werror)
        step("Repairing and auditing the wheel")
        wheel = repair(wheel)
        run_as_cibuildwheel("audit-command", wheel=wheel)
        step("Testing it under wine")
        test(wheel, for_pytest or TESTS)
    except subprocess.CalledProcessError as error:
        say(f"{' '.join(map(str, error.cmd[:3]))} failed (see above)")
        return 1
    except (OpwheelError, OSError) as error:
        say(str(error))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
