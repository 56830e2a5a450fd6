"""Turns what the tools read into searches that a load repeats: Note [Inputs in the cache key]."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from . import headers, reading
from .commands import Commands
from .inputs import Search, find_all, tree_of
from .plan import Plan

_OF_TORCH = ("ATen/", "c10/", "caffe2/", "pybind11/", "torch/")


class _Folders:
    """On strings, since Path.is_relative_to takes seconds over torch's thousands of headers."""

    def __init__(self, folders: Iterable[Path]) -> None:
        spellings = {str(each) for folder in folders for each in (folder, folder.resolve())}
        self._prefixes = [f"{each.rstrip('/')}/" for each in spellings]

    def names_of(self, file: Path) -> list[str]:
        path = str(file)
        return [path[len(prefix) :] for prefix in self._prefixes if path.startswith(prefix)]

    def distance(self, file: Path) -> float:
        return min(map(len, self.names_of(file)), default=float("inf"))


def _is_torch_s(name: str) -> bool:
    return name.startswith(_OF_TORCH)


def _looked_for(plan: Plan, texts: dict[Path, bytes], folders: _Folders) -> set[str]:
    """The names of the user's headers, and all that they and the sources could have included."""
    read = {name for file in texts for name in folders.names_of(file)}
    everything = {**texts, **{source.path: text for source, text in plan.sources.items()}}
    flags = os.fsencode("\n".join([*plan.recipe.cflags.words, *plan.cuda_cflags.words]))
    names = set(read)
    for file, text in everything.items():
        included = headers.included_by(text)
        if macros := headers.macros_included_by(text):
            included |= read | headers.values_of(macros, [*everything.values(), flags])
        names |= included
        # A name in quotes is first looked for beside the file that includes it.
        for place in folders.names_of(file) or [str(file)]:
            names.update(str(Path(place).parent / name) for name in included)
    return names


def _header_searches(commands: Commands, path: reading.SearchPath) -> list[Search]:
    plan = commands.plan
    torch_path = commands.torch_header_folders
    own_folders, system_folders = _Folders([*plan.folders, *path.own]), _Folders(path.system)
    read = reading.read_by_compiler(commands)
    own = {file for file in read if own_folders.distance(file) <= system_folders.distance(file)}
    texts = {file: file.read_bytes() for file in own}
    assembled, assembler_path = reading.read_by_assembler(
        commands, [*plan.sources.values(), *texts.values()]
    )
    local = _looked_for(plan, texts, own_folders) | assembled
    local.update(name for each in assembled for name in own_folders.names_of(Path(each)))
    absolute = {name for name in local if name.startswith("/")}
    absolute.update(str(file) for file in own if not own_folders.names_of(file))
    absolute.update(map(str, reading.named_by_flags(commands)))
    local -= absolute

    names, of_torch, torch_folders = set(local), set(), _Folders(torch_path)
    for file in read - own:
        if any(map(_is_torch_s, torch_folders.names_of(file))):
            of_torch.update(system_folders.names_of(file))
        else:
            names.update(system_folders.names_of(file), headers.asked_about_by(file.read_bytes()))

    position = {folder: at for at, folder in enumerate(plan.folders)}
    searched = [position.get(folder, str(folder)) for folder in path.own]
    others = [str(folder) for folder in path.system if folder not in torch_path]
    return [
        Search(tree_of(local), [*position.values(), *map(str, assembler_path)]),
        Search(tree_of(names), searched, others),
        Search(tree_of(of_torch if searched else ()), searched),
        # With conda, other packages' headers lie beside torch's.
        Search(tree_of(n for n in names if not _is_torch_s(n)), (), list(map(str, torch_path))),
        Search(tree_of(absolute), ["/"]),
    ]


def _library_searches(commands: Commands) -> list[Search]:
    files, names, path = reading.read_by_linker(commands)
    system = _Folders(path.system)
    of_system = {file for file in files if system.names_of(file.resolve())}
    names.update(file.name for file in files if file.parent in path.own)
    # For -l, the linker takes either kind of library.
    stems = {found[1] for name in names if (found := re.fullmatch(r"(lib.+)\.(a|so)", name))}
    names.update(stem + suffix for stem in stems for suffix in (".a", ".so", ".dylib"))
    folders = [str(each) for each in path.own if not system.names_of(each.resolve())]
    return [
        Search(tree_of(names), folders, is_linked=True),
        Search(tree_of(map(str, files - of_system)), ["/"], is_linked=True),
        Search(tree_of(map(str, of_system)), (), ["/"], is_linked=True),
    ]


def searches_of(commands: Commands, header_path: reading.SearchPath) -> list[Search]:
    """Raises FileNotFoundError if a header that was read has gone."""
    return [*_header_searches(commands, header_path), *_library_searches(commands)]


def was_edited(
    searches: Sequence[Search], plan: Plan, start: float, before: dict[Path, str | None]
) -> bool:
    """During the build. `before` has digests from its start, and gains those for a next attempt.

    Digests decide where they are known, since a file server's clock need not be ours.
    """
    edited = False
    files = [file for each in (False, True) for file in find_all(searches, plan.folders, each)]
    for file in files:
        path = Path(file.path).resolve()
        if path in before or file.status.st_ctime >= start:
            now = file.digest()
            edited |= before.get(path) != now
            before[path] = now
    return edited
