"""Builds the libraries, and keeps them in an archive that another machine can go on from."""

from __future__ import annotations

import hashlib
import shutil
import sys
import zipfile
from importlib import metadata
from pathlib import Path

from tools import ROOT

_SOURCES = "CMakeLists.txt", "cmake", "csrc", "tools/matrix.json", "python/opwheel/_version.py"


def digest_of(*more: str) -> str:
    """Of the libraries' sources, and of these folders."""
    digest = hashlib.sha256()
    for top in (ROOT / name for name in (*_SOURCES, *more)):
        for file in [top, *sorted(top.rglob("*"))]:
            if file.is_file() and "__pycache__" not in file.parts:
                digest.update(f"{file.relative_to(ROOT)}\0".encode() + file.read_bytes())
    return digest.hexdigest()


def build_commands(folder: Path, architectures: str) -> list[list[str]]:
    cmake, prefix = str(folder / "cmake"), str(folder / "built")
    settings = "-DOPWHEEL_FLAVOR=auto", f"-DOPWHEEL_CUDA_ARCHITECTURES={architectures}"
    return [
        ["cmake", "-B", cmake, "-G", "Ninja", *settings, f"-DPython_EXECUTABLE={sys.executable}"],
        ["cmake", "--build", cmake],
        ["cmake", "-E", "rm", "-rf", prefix],
        ["cmake", "--install", cmake, "--prefix", prefix, "--strip"],
    ]


def pack(folder: Path, archive: Path, architectures: str) -> None:
    built = folder / "built"
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as packed:
        for file in sorted(built.rglob("*")):
            packed.write(file, file.relative_to(built))
        packed.comment = f"{digest_of()} {architectures}".encode()


def is_current(archive: Path, architectures: str) -> bool:
    """Unless architectures are named, any will do: it may have been built without a GPU."""
    if not zipfile.is_zipfile(archive):
        return False
    with zipfile.ZipFile(archive) as packed:
        digest, _, built_for = packed.comment.decode().partition(" ")
    return digest == digest_of() and architectures in ("native", built_for)


def install(archive: Path, site: Path) -> Path | None:
    """With the checkout's Python. Gives the flavor's pinned library, if one fits this torch."""
    shutil.rmtree(site, ignore_errors=True)
    shutil.copytree(ROOT / "python/opwheel", site / "opwheel")
    shutil.unpack_archive(archive, site)
    major, minor, *_ = metadata.version("torch").split(".")
    return next(site.glob(f"opwheel/lib/libopwheel_cu*_torch{major}_{minor}.so"), None)
