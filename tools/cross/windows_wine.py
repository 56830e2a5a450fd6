"""Windows Python with torch, under Debian's wine. All of it lies in the cache."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PureWindowsPath

from .crossing import FOR_TORCH, cached, create_conda_prefix

_PYTHON = "3.11"
# The rest of what libwine depends on is for sound, graphics and devices.
_DEBIAN_PACKAGES = ("wine64", "libwine", "libz-mingw-w64", "libunwind8")
_FOR_TESTS = ("colorama", "pefile", "pip", "pytest>=8")
_OVERRIDES = (
    # No download of Mono or Gecko, no menu entries, and no debugger that waits after a crash.
    "mscoree,mshtml,winemenubuilder.exe,winedbg.exe=",
    # Microsoft's C and C++ runtimes, which come with Python, before wine's incomplete ones.
    "ucrtbase,msvcp140,vcruntime140,vcruntime140_1=n,b",
)


def _unpack_wine(folder: Path) -> None:
    # apt gets lists of its own, since the system's may be missing or out of date.
    scratch = folder.parent
    (scratch / "lists/partial").mkdir(parents=True)
    apt = ["apt-get", "-qq", f"-oDir::State::Lists={scratch}/lists", f"-oDir::Cache={scratch}"]
    apt += [f"-oAPT::Sandbox::User={scratch.owner()}", "-oAcquire::Retries=3"]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "download", *_DEBIAN_PACKAGES], cwd=scratch, check=True)
    for package in scratch.glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", package, folder], check=True)
    # As libwine's installation does: wine takes only a file with this mark for one of its own.
    zlib = bytearray((folder / "usr/x86_64-w64-mingw32/lib/zlib1.dll").read_bytes())
    zlib[64:96] = b"Wine builtin DLL".ljust(32, b"\0")
    (folder / "usr/lib/x86_64-linux-gnu/wine/x86_64-windows/zlib1.dll").write_bytes(zlib)


def _unpack_python(torch: str, folder: Path) -> None:
    create_conda_prefix("windows-python", folder, "--platform=win-64", f"python={_PYTHON}")
    # micromamba puts pip where it goes on Linux, and on Windows that name would hide Lib.
    shutil.rmtree(folder / "lib", ignore_errors=True)
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--upgrade"]
    install += ["--only-binary=:all:", "--platform", "win_amd64", "--python-version", _PYTHON]
    install += ["--target", str(folder / "Lib/site-packages")]
    subprocess.run([*install, *FOR_TORCH, *_FOR_TESTS], check=True)
    subprocess.run([*install, "--no-deps", f"torch==={torch}"], check=True)


def windows_path(path: Path) -> str:
    return str(PureWindowsPath("Z:", path.absolute()))


@dataclass(frozen=True)
class WindowsPython:
    command: tuple[str, ...]
    environment: dict[str, str]

    def run(self, *arguments: str, cwd: Path, **variables: str) -> None:
        # Python does not start if a standard stream is a Linux file, so both go through pipes.
        with subprocess.Popen(
            [*self.command, *arguments],
            cwd=cwd,
            env={**self.environment, **variables},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as process:
            assert process.stdin and process.stdout
            process.stdin.close()
            while chunk := os.read(process.stdout.fileno(), 4096):
                sys.stdout.buffer.write(chunk)
                sys.stdout.flush()
        if process.returncode != 0:
            raise subprocess.CalledProcessError(process.returncode, ["python.exe", *arguments])


@contextmanager
def windows_python(torch: str, prefix: Path) -> Iterator[WindowsPython]:
    """`prefix` is wine's folder for drive C. Its server ends with the block."""
    wine = cached("windows-wine", _DEBIAN_PACKAGES, _unpack_wine)
    recipe = (_PYTHON, torch, FOR_TORCH, _FOR_TESTS)
    python = cached("windows-python", recipe, partial(_unpack_python, torch))
    loader, server = (str(wine / "usr/lib/wine" / name) for name in ("wine64", "wineserver64"))
    environment = {
        **{name: os.environ[name] for name in ("CI", "HOME", "PATH") if name in os.environ},
        "LANG": "C.UTF-8",
        "LD_LIBRARY_PATH": str(wine / "usr/lib/x86_64-linux-gnu"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": ";".join(_OVERRIDES),
        "WINELOADER": loader,
        "WINEPREFIX": str(prefix),
        "WINESERVER": server,
        # Intel's OpenMP cannot make sense of the processors that wine reports.
        "KMP_AFFINITY": "disabled",
    }
    prefix.mkdir(parents=True, exist_ok=True)
    quietly = partial(
        subprocess.run, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    try:
        # Started here, wine's services hold none of the pipes that `run` reads to their end.
        quietly([server, "--persistent"])
        quietly([loader, "winecfg", "/v", "win10"], check=True)
        yield WindowsPython((loader, str(python / "python.exe")), environment)
    finally:
        quietly([server, "--kill"])
