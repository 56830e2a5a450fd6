"""Builds opwheel's pinned library from the sources in the wheel: see cmake/ShippedSources.cmake."""

from __future__ import annotations

import json
import sys
import time
from pathlib import Path

from .._base.cache import cache_folder, digest_of_file, key_of, this_system, is_sealed, make_once, read_entry, seal
from .._version import __version__
from .._base.package_files import matrix, source_folder
from .._base.errors import OpwheelError
from .._base.flavors import build_info_header
from .._base.pins import pin_suffix
from .._base.libtorch import Libtorch, require_supported
from .._base.progress import say
from .._base.pruning import claim, prune
from .compiler import Compiler, require_compiler
from .ninja import Step, run_steps
from .torch_flags import (
    LIBRARY_SUFFIX,
    header_folders,
    language_flags,
    library_files,
    system_includes,
)


def root_of_built_libraries() -> Path:
    return cache_folder() / "libraries"


def folder_of_built_libraries(sources: Path) -> Path:
    files = sorted(file for file in sources.rglob("*") if file.is_file())
    key = key_of(this_system(), [digest_of_file(file) for file in files])
    return root_of_built_libraries() / f"{__version__}-{key}"


def _compile_and_link(
    compiler: Compiler,
    sources: Path,
    libtorch: Libtorch,
    folder: Path,
    task: str,
    verbose: bool,
) -> Path:
    recipe = json.loads((sources / "recipe.json").read_text())
    (major, minor), abi = libtorch.build.minor, libtorch.build.abi
    info = {**recipe["build_info"], "torch": f"{major}.{minor}", "abi": abi}
    (folder / "build_info.h").write_text(build_info_header(matrix(), info))
    # The linker's flags are split at commas, so they must not hold the path itself.
    (folder / "source").symlink_to(sources)

    refused = recipe["only_for_gcc"] if compiler.is_clang else []

    def placed(words: list[str]) -> list[str]:
        return [word.replace("<source>", "source") for word in words if word not in refused]

    binding = [*placed(recipe["binding_flags"]), "-I.", *language_flags(libtorch)]
    binding += [f"-DOPWHEEL_TORCH_MAJOR={major}", f"-DOPWHEEL_TORCH_MINOR={minor}"]
    binding += system_includes(header_folders(libtorch))
    # One unit, since most of its time goes into torch's headers. It takes longest, so it is first.
    files = sorted(file.name for file in sources.glob("csrc/binding/pinned/*.cpp"))
    includes = "".join(f'#include "binding/pinned/{name}"\n' for name in files)
    (folder / "pinned.cpp").write_text(includes)
    units = [[*binding, "pinned.cpp"], [*binding, "source/csrc/capi/build_info.cpp"]]
    units += map(placed, recipe["units_without_torch"])
    compiling = [*compiler.command, *placed(recipe["flags"]), "-c"]
    steps = [
        Step(f"{number}.o", [*compiling, *unit, "-o", f"{number}.o"])
        for number, unit in enumerate(units)
    ]
    run_steps(steps, folder, task, verbose)

    pin = pin_suffix(info["torch"], abi)
    library = folder / "entry" / f"libopwheel_{info['flavor']}_{pin}{LIBRARY_SUFFIX}"
    naming = "-install_name,@rpath/" if sys.platform == "darwin" else "-soname,"
    link = [*compiler.command, "-shared", f"-Wl,{naming}{library.name}"]
    link += placed(recipe["link_flags"])
    link += [
        *(step.output for step in steps),
        *map(str, library_files(libtorch, "torch_cpu", "c10")),
    ]
    output = f"entry/{library.name}"
    run_steps([Step(output, [*link, "-pthread", "-ldl", "-o", output])], folder, task, verbose)
    return library


def build_own_library(libtorch: Libtorch, verbose: bool = False) -> Path:
    task = f"build opwheel's library for {libtorch.build}"
    require_supported(libtorch.build, matrix())
    sources = source_folder()
    if not sources:
        raise OpwheelError(f"Cannot {task}: this copy of opwheel has no C++ sources")
    built = folder_of_built_libraries(sources)
    entry = built / libtorch.identity

    def make(staging: Path) -> Path:
        compiler = require_compiler(task)
        say(f"building its library for {libtorch.build}. This takes a few minutes, once.")
        start = time.monotonic()
        library = _compile_and_link(compiler, sources, libtorch, staging, task, verbose)
        seal(library, {"libtorch": libtorch.identity, "series": libtorch.identity})
        claim(library.parent)
        say(f"built {entry / library.name} in {time.monotonic() - start:.0f} s")
        return entry

    def find() -> Path | None:
        return entry if is_sealed(entry) and claim(entry) else None

    if not find():
        make_once(built / f".{entry.name}", task, find, make)
        prune(built.parent)
    return read_entry(entry)[0]
