"""A recipe, settled for one libtorch: what is built, and under which key. It starts no program."""

from __future__ import annotations

import os
import platform
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from .._base.cache import digest, key_of, this_system
from .._base.errors import OpwheelError
from .._base.libtorch import Libtorch
from .._build.compiler import SEARCH_VARIABLES, search_path
from .._build.torch_flags import header_folders
from .._version import __version__
from .cuda import architecture_flags
from .flags import Flags
from .recipe import Recipe, Source


@dataclass(frozen=True)
class Interpreter:
    """The Python that is to load the library."""

    tag: str
    torch_folder: Path
    pybind_flags: list[str]


@dataclass(frozen=True)
class Target:
    libtorch: Libtorch
    with_cuda: bool
    python: Interpreter | None = None  # None for a host
    gpus: list[str] = field(default_factory=list)  # compute capabilities


def _processor() -> str:
    try:
        features = re.search(r"^(flags|Features).*", Path("/proc/cpuinfo").read_text(), re.M)
    except OSError:
        features = None
    return features[0] if features else platform.node()


class Plan:
    def __init__(self, recipe: Recipe, target: Target) -> None:
        self.recipe, self.target = recipe, target
        kept = [each for each in recipe.sources if target.with_cuda or not each.is_cuda]
        if not kept:
            raise OpwheelError(f"Cannot {recipe.task}: it has only CUDA sources, and CUDA is off")
        self.sources: dict[Source, bytes] = {each: each.read(recipe.task) for each in kept}
        self.needs_nvcc = any(source.is_cuda for source in kept)
        self.cuda_cflags = recipe.cuda_cflags if self.needs_nvcc else Flags()

    @cached_property
    def architectures(self) -> list[str]:
        return architecture_flags(self.cuda_cflags.words, self.target.gpus) * self.needs_nvcc

    def _without_torch(self, folders: Iterable[Path]) -> list[Path]:
        """Users often pass torch's own, which would be slow to read on every load."""
        of_torch = {folder.resolve() for folder in header_folders(self.target.libtorch)}
        return [folder for folder in folders if folder.resolve() not in of_torch]

    def include_dirs(self, flags: Flags) -> list[Path]:
        return self._without_torch([*self.recipe.include_dirs, *flags.include_dirs])

    @cached_property
    def _folder_lists(self) -> list[list[Path]]:
        both = self.recipe.cflags, self.cuda_cflags
        return [
            [source.path.parent for source in self.sources if source.text is None],
            *(self.include_dirs(flags) for flags in both),
        ]

    @cached_property
    def folders(self) -> list[Path]:
        """Those that move with the project: Note [Inputs in the cache key]."""
        return list(dict.fromkeys(folder for each in self._folder_lists for folder in each))

    @cached_property
    def settings(self) -> str:
        """What stays the same when a file is edited."""
        recipe, target = self.recipe, self.target
        flags = [recipe.cflags.words, self.cuda_cflags.words, recipe.ldflags.words]
        is_native = "=native" in f"{flags} {os.environ.get('CXX')}"
        return key_of(
            __version__,
            recipe.name,
            [[self.folders.index(folder) for folder in each] for each in self._folder_lists],
            flags,
            [list(map(str, search_path(name))) for name in SEARCH_VARIABLES],
            [target.with_cuda, self.architectures, recipe.keep_intermediates],
            [str(target.libtorch.build), target.libtorch.identity],
            target.python and target.python.tag,
            [*this_system(), is_native and _processor()],
        )

    @cached_property
    def key(self) -> str:
        """All but the compilers and the other inputs, which each entry records."""
        sources = [(source.path.name, digest(text)) for source, text in self.sources.items()]
        return key_of(self.settings, sources)
