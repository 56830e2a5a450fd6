"""Builds, repairs and audits a Windows wheel on Linux, and tests it under wine.

Run it with the Python of `make env-cross`. The compiler is zig's, whose MinGW target can build the
stable binding alone. Arguments that it does not know go to pytest, in place of the usual folders.
"""

from __future__ import annotations

import argparse
import shlex
from importlib import metadata
from pathlib import Path

from opwheel._base.cache import cache_folder
from tools import ROOT

from .crossing import MATRIX, audit, build_wheel, repair, run_main, step
from .windows_wine import windows_path, windows_python

WORK = ROOT / "build/cross/windows"
PIN = MATRIX["stable_since"]
TESTS = [
    "tests/contract",
    "tests/python/shim/test_binaries.py",
    "tests/python/shim/test_windows_loader.py",
    "tests/csrc/binding",
    "tests/csrc/capi",
]


def build(strict: bool) -> Path:
    defines = {
        "CMAKE_SYSTEM_NAME": "Windows",
        "CMAKE_SYSTEM_PROCESSOR": "AMD64",
        # ccache cannot tell what zig is.
        "CMAKE_CXX_COMPILER_LAUNCHER": "",
        # For CMake's trials too: zig takes minutes to build its C++ library for each set of these.
        "CMAKE_CXX_FLAGS": "-O3 -s",
        "OPWHEEL_PINS": PIN,
        "OPWHEEL_PLATFORM": "windows-x86_64",
        "OPWHEEL_WERROR": strict,
    }
    zig = metadata.distribution("ziglang").locate_file("ziglang/zig")
    variables = {
        "CXX": shlex.join([str(zig), "c++", "--target=x86_64-windows-gnu"]),
        "ZIG_GLOBAL_CACHE_DIR": str(cache_folder() / "cross/zig"),
    }
    return build_wheel(WORK, "win_amd64", defines, "install.strip=false", **variables)


def test(wheel: Path, arguments: list[str]) -> None:
    step("Testing it under wine")
    # Not in the checkout: it links to the root folder, which the sdist's build would walk.
    prefix = cache_folder() / "cross/wine-prefix"
    with windows_python(MATRIX["pins"][PIN]["release"], prefix) as python:
        install = ["install", "--quiet", "--no-index", "--no-deps", "--force-reinstall"]
        install += ["--no-warn-script-location", "--disable-pip-version-check"]
        python.run("-m", "pip", *install, windows_path(wheel), cwd=ROOT)
        python.run("-m", "pytest", "-q", *arguments, cwd=ROOT, OPWHEEL_NO_BUILD="1")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--strict", action="store_true", help="treat warnings as errors")
    given, for_pytest = parser.parse_known_args()
    wheel = repair(build(given.strict), "windows", "AMD64")
    audit(wheel)
    test(wheel, for_pytest or TESTS)


if __name__ == "__main__":
    run_main(main)
