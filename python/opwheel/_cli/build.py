"""`opwheel build`."""

from __future__ import annotations

import argparse
import dataclasses
import os
import shutil
from contextlib import suppress
from pathlib import Path

from .._base.errors import OpwheelError
from .._base.fetch import fetch_later_minor, fetch_pin
from .._base.libtorch import (
    Libtorch,
    TorchBuild,
    inspect_libtorch,
    installed_libtorch,
    parse_minor,
    require_supported,
)
from .._base.package_files import matrix
from .._base.paths import absolute
from .._base.pins import fetchable_pin, minor_of_pin
from .._base.progress import say
from .._build.own_library import build_own_library
from .._jit.flags import parse_flags
from .._jit.plan import Target
from .._jit.recipe import Recipe, Source
from .._jit.user_library import build_user_library
from .._library.bare_libtorch import read_folder

_ONLY_WITH_SOURCES = ("include", "cflags", "cuda_cflags", "ldflags", "cuda")


def _libtorch_like(torch: TorchBuild) -> Libtorch:
    """One with headers, of the same minor and ABI: the installed torch, or else a fetched one."""
    require_supported(torch, matrix())
    pin = fetchable_pin(matrix(), torch)
    abi = "new" if pin and pin != minor_of_pin(pin) else torch.abi
    with suppress(OpwheelError):
        installed = installed_libtorch()
        if installed.build.minor == torch.minor and abi in (None, installed.build.abi):
            return installed
    if pin:
        return inspect_libtorch(fetch_pin(matrix(), pin))
    if torch.minor > max(map(parse_minor, matrix()["pins"])) and abi != "old":
        return inspect_libtorch(fetch_later_minor(torch.minor))
    raise OpwheelError(f"{torch} cannot be fetched. Name a folder with its headers in --libtorch.")


def _libtorch(folder: Path | None, torch: TorchBuild | None) -> Libtorch:
    if torch:
        return _libtorch_like(torch)
    libtorch = read_folder(folder) if folder else installed_libtorch()
    if libtorch.include_dir.is_dir():
        return libtorch
    return dataclasses.replace(libtorch, include_dir=_libtorch_like(libtorch.build).include_dir)


def _recipe(arguments: argparse.Namespace) -> Recipe | None:
    if not arguments.sources:
        if any(getattr(arguments, name) for name in _ONLY_WITH_SOURCES):
            raise OpwheelError("-I, --cflags, --cuda-cflags, --ldflags and --cuda go with sources")
        return None
    sources = tuple(dict.fromkeys(Source(absolute(each)) for each in arguments.sources))
    try:
        recipe = Recipe(
            sources[0].path.stem,
            sources,
            parse_flags("--cflags", arguments.cflags),
            parse_flags("--cuda-cflags", arguments.cuda_cflags),
            parse_flags("--ldflags", arguments.ldflags),
            tuple(map(absolute, arguments.include or ())),
            verbose=arguments.verbose,
        )
    except ValueError as error:
        raise OpwheelError(str(error)) from None
    for source in sources:
        source.read(recipe.task)
        if source.is_cuda and not arguments.cuda:
            say(f"leaving out {source.path.name}; --cuda would build it")
    return recipe


def _check_output(output: Path, recipe: Recipe | None) -> None:
    """Before a build that may take minutes."""
    if not (output.is_dir() or output.absolute().parent.is_dir()):
        raise OpwheelError(f"-o is {output}, but there is no folder {output.parent}")
    if recipe and output.resolve() in [source.path.resolve() for source in recipe.sources]:
        raise OpwheelError(f"-o is {output}, which is one of the sources")
    if output.exists() and not (output.is_dir() or output.is_file()):
        raise OpwheelError(f"-o is {output}, which is not a regular file")


def _copy(library: Path, output: Path) -> Path:
    """By a rename, since writing into a library crashes the programs that have it loaded."""
    output = output / library.name if output.is_dir() else output
    partial = output.with_name(f".partial-{os.urandom(6).hex()}")
    try:
        shutil.copy(library, partial)
        partial.replace(output)
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        raise OpwheelError(
            f"{output} cannot be written ({error.strerror}). The library is {library}"
        ) from None
    return output.absolute()


def build(arguments: argparse.Namespace, torch: TorchBuild | None) -> Path:
    recipe = _recipe(arguments)
    if arguments.output:
        _check_output(arguments.output, recipe)
    libtorch = _libtorch(arguments.libtorch, torch)
    if recipe:
        library = build_user_library(recipe, Target(libtorch, arguments.cuda)).path
    else:
        library = build_own_library(libtorch, arguments.verbose)
    return _copy(library, arguments.output) if arguments.output else library
