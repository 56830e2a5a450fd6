"""A toolchain for macOS on Arm, as near to Xcode's as can be had without Apple's SDK.

The compiler and the headers are zig's. The linker is Apple's own, from conda-forge: zig's has no
list of exports, and would put a second C++ runtime into each library.
"""

from __future__ import annotations

import importlib.util
import shlex
import subprocess
from pathlib import Path

from opwheel._base.errors import OpwheelError

from .crossing import cached, conda_packages

OLDEST_MACOS = "11.0"
_LINKER = 956
_PROGRAMS = ("ar", "install_name_tool", "ld", "lipo", "nm", "otool", "ranlib", "strip")
# What __config_site holds in an SDK. The annotations refuse what OLDEST_MACOS lacks.
_LIBCXX_SETTINGS = (
    "ABI_VERSION=1",
    "ABI_NAMESPACE=__1",
    "HAS_VENDOR_AVAILABILITY_ANNOTATIONS=1",
    "HAS_FILESYSTEM=1",
    "HAS_LOCALIZATION=1",
    "HAS_MONOTONIC_CLOCK=1",
    "HAS_MUSL_LIBC=0",
    "HAS_RANDOM_DEVICE=1",
    "HAS_TERMINAL=1",
    "HAS_THREADS=1",
    "HAS_UNICODE=1",
    "HAS_WIDE_CHARACTERS=1",
    "PSTL_BACKEND_SERIAL=1",
    "HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE",
)


def _zig_folder() -> Path:
    spec = importlib.util.find_spec("ziglang")
    if not spec or not spec.origin:
        raise OpwheelError("This needs the packages of tools/requirements-cross.txt")
    return Path(spec.origin).parent


def _libcxx_stub(nm: Path) -> str:
    """Stands for the system's libc++, with the symbols of conda-forge's."""
    libcxx = conda_packages("apple-libcxx", "--platform=osx-arm64", "--no-deps", "libcxx=16")
    listing = subprocess.check_output([nm, "-gUj", libcxx / "lib/libc++.1.dylib"], text=True)
    symbols = ", ".join(line.split()[0] for line in listing.splitlines())
    return (
        "--- !tapi-tbd\ntbd-version: 4\ntargets: [ arm64-macos ]\n"
        "install-name: '/usr/lib/libc++.1.dylib'\n"
        f"exports:\n  - targets: [ arm64-macos ]\n    symbols: [ {symbols} ]\n...\n"
    )


def _compiler_script(zig: Path, linker: Path) -> str:
    # `zig c++` would choose the linker and libc++'s settings by itself.
    words = [str(zig / "zig"), "clang", "--driver-mode=g++", "-Qunused-arguments", "-nostdinc"]
    words += [f"--target=arm64-apple-macos{OLDEST_MACOS}", f"--ld-path={linker}"]
    words += [f"-mlinker-version={_LINKER}", *(f"-D_LIBCPP_{each}" for each in _LIBCXX_SETTINGS)]
    headers = ("libcxx/include", "libcxxabi/include", "include", "libc/include/any-macos-any")
    words += [f"-isystem{zig / 'lib' / each}" for each in headers]
    return f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n'


def apple_toolchain() -> Path:
    """A folder whose bin/ has clang++ and Xcode's other programs, and whose usr/lib has stubs."""
    zig = _zig_folder()
    cctools = conda_packages("apple-cctools", "cctools_impl_osx-arm64", f"ld64_osx-arm64={_LINKER}")
    programs = {name: cctools / f"bin/arm64-apple-darwin20.0.0-{name}" for name in _PROGRAMS}
    script, stub = _compiler_script(zig, programs["ld"]), _libcxx_stub(programs["nm"])

    def fill(folder: Path) -> None:
        (folder / "bin").mkdir(parents=True)
        for name, file in programs.items():
            (folder / "bin" / name).symlink_to(file)
        (folder / "bin/clang++").write_text(script)
        (folder / "bin/clang++").chmod(0o755)
        (folder / "usr/lib").mkdir(parents=True)
        (folder / "usr/lib/libSystem.tbd").symlink_to(zig / "lib/libc/darwin/libSystem.tbd")
        (folder / "usr/lib/libc++.tbd").write_text(stub)

    return cached("apple-toolchain", (script, stub, _PROGRAMS), fill)
