"""Asks the tools of a build where they search, and what they have read."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from .._build.compiler import SEARCH_VARIABLES, search_path
from .._build.torch_flags import python_header_folder
from . import headers, listings
from .commands import LINKER_LISTING, Commands

_NO_INPUT = ("-E", os.devnull, "-o", "nothing.ii")


@dataclass(frozen=True)
class SearchPath:
    own: list[Path]  # from flags, CXX and variables
    system: list[Path]  # what the compiler searches unasked, and what every build adds


def _split(folders: Iterable[Path], system: list[Path]) -> SearchPath:
    real = {folder.resolve() for folder in system}
    own = (folder for folder in folders if folder.is_absolute() and folder.resolve() not in real)
    return SearchPath(list(dict.fromkeys(own)), list(dict.fromkeys(system)))


def _ask_bare_compiler(commands: Commands, *flags: str) -> str:
    return commands.ask([str(commands.compiler.program), *flags], unset=SEARCH_VARIABLES)


def header_path(commands: Commands) -> SearchPath:
    folders = []
    for is_cuda in sorted({source.is_cuda for source in commands.plan.sources}):
        verbose = ["-Xcompiler=-v"] if is_cuda else ["-v", "-x", "c++"]
        said = commands.ask(commands.compiler_for(is_cuda, *verbose, *_NO_INPUT))
        folders += listings.header_search_path(said)
    unasked = _ask_bare_compiler(commands, "-v", "-x", "c++", *_NO_INPUT)
    added = [*commands.added_header_folders, python_header_folder()]
    return _split(folders, [*listings.header_search_path(unasked), *added])


def _lasting(commands: Commands, files: Iterable[Path]) -> set[Path]:
    """Less the sources, which are in the key, and what lies in the folder of the build."""
    build = commands.folder
    # By strings, since torch's headers are thousands.
    real = (file.resolve() if str(file).startswith(f"{build}/") else file for file in files)
    inside = f"{build.resolve()}/"
    outside = {file for file in real if not str(file).startswith(inside)}
    return outside - {source.path for source in commands.plan.sources}


def _listed_in(commands: Commands, pattern: str) -> set[Path]:
    depfiles = (commands.folder / pattern.format(output) for output in commands.objects)
    listed = (listings.prerequisites(file) for file in depfiles if file.exists())
    return _lasting(commands, (file for each in listed for file in each))


def read_by_compiler(commands: Commands) -> set[Path]:
    return _listed_in(commands, "{}.d")


def named_by_flags(commands: Commands) -> set[Path]:
    plan = commands.plan
    words = [*commands.compiler.flags, *plan.recipe.cflags.words, *plan.cuda_cflags.words]
    return listings.files_named_by(words)


def read_by_assembler(commands: Commands, texts: Iterable[bytes]) -> tuple[set[str], list[Path]]:
    """Paths or names, and the folders in which the assembler alone looks for the names."""
    names = {str(file) for file in _listed_in(commands, "{}.as.d") if listings.is_file(file)}
    if headers.may_have_assembly(texts):
        names |= commands.names_in_assembly
    given = [*commands.compiler.flags, *commands.recipe.cflags.words]
    flags = (word for word in given if word.startswith("-Wa,"))
    folders = listings.values_of("-I", (part for flag in flags for part in flag.split(",")))
    return names, [Path(folder) for folder in folders if folder.startswith("/")]


def read_by_linker(commands: Commands) -> tuple[set[Path], set[str], SearchPath]:
    """Its files, the names that -l has it look for, and where."""
    said = commands.ask([*commands.link_command, "-###"])
    # Given a response file, GCC hides the linker's words in one of its own.
    given = [word for word in commands.link_command if word != "-Xlinker"]
    words = listings.with_response_files([*given, *listings.words_of_commands(said)])
    folders = map(Path, listings.values_of("-L|--library-path=", words))
    system = listings.library_search_path(_ask_bare_compiler(commands, "-print-search-dirs"))
    system += [commands.toolkit.home] if commands.toolkit else []
    path = _split([*folders, *search_path("LIBRARY_PATH")], system)
    libraries = listings.values_of("-l|--library=", words)
    names = {each[1:] if each.startswith(":") else f"lib{each}.a" for each in libraries}

    files = listings.files_named_by([*commands.compiler.flags, *commands.recipe.ldflags.words])
    if (depfile := commands.folder / LINKER_LISTING).exists():
        files.update(listings.read_by_linker(depfile))
    else:
        files.update(folder / name for folder in [*path.own, *path.system] for name in names)
    # libtorch's identity stands for its files, wherever they lie.
    of_torch = {commands.libtorch.library_dir}
    if commands.target.python:
        of_torch.add(commands.target.python.torch_folder / "lib")
    kept = (
        file
        for file in _lasting(commands, files)
        if not (file.parent in of_torch and file.name.startswith(("libtorch", "libc10")))
    )
    return listings.with_thin_members(kept), names, path
