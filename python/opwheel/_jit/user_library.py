"""Finds a user's library in the cache, or builds it."""

from __future__ import annotations

import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._cache import cache_folder, entries_in, is_sealed, key_of, make_once, read_entry, seal
from .._errors import OpwheelError
from .._progress import say
from . import headers
from .compiler import find_compiler, program_identity, require_compiler
from .cuda import find_toolkit, require_toolkit
from .plan import Plan, Target
from .recipe import Recipe

if TYPE_CHECKING:
    from .names import Names

_ATTEMPTS = 3


class _EditedMeanwhile(Exception):
    pass


@dataclass(frozen=True)
class Built:
    path: Path
    module: str | None  # the name in PYBIND11_MODULE
    names: Names | None  # None if unknown


def _compilers(plan: Plan) -> dict[str, str]:
    """Those present. A machine that lacks one takes what another has built with any."""
    compiler, toolkit = find_compiler(), find_toolkit() if plan.needs_nvcc else None
    found = {"c++": compiler.identity} if compiler else {}
    return {**found, "nvcc": program_identity(toolkit.nvcc)} if toolkit else found


def _is_changed(file: Path, since: float) -> bool:
    return not file.exists() or file.stat().st_ctime >= since


def _make(plan: Plan, staging: Path, known: set[str]) -> str:
    """Gives the entry's name. `known` collects the headers that attempts have read."""
    from .commands import Commands

    recipe, task = plan.recipe, plan.recipe.task
    compiler, compilers = require_compiler(task), _compilers(plan)
    toolkit = require_toolkit(task) if plan.needs_nvcc else None
    if plan.target.with_cuda and not toolkit:
        toolkit = find_toolkit()
    say(f"building {recipe.name} for {plan.target.libtorch.build}")

    start = time.time()
    names, texts = headers.scan(plan.sources.values(), plan.folders)
    before = headers.digests_of(names | plan.flag_files | known, plan.folders)
    commands = Commands(plan, compiler, toolkit, staging)
    files = commands.compile(texts) - {source.path for source in plan.sources}
    read = {headers.name_of(file, plan.folders): file for file in files}
    library, module = commands.link()

    known.update(read)
    after = headers.digests_of({*before, *read}, plan.folders)
    if (
        any(source.read(task) != text for source, text in plan.sources.items())
        or any(after[name] != before[name] for name in before)
        or any(_is_changed(read[name], start) for name in read.keys() - before.keys())
    ):
        raise _EditedMeanwhile

    facts: dict[str, Any] = {"compilers": compilers, "headers": after, "module": module}
    if plan.target.python:
        from .trial import try_loading

        facts["names"] = try_loading(library, module, task)
    if recipe.keep_intermediates:
        for file in [file for file in staging.iterdir() if file.is_file()]:
            file.rename(library.with_name(file.name))
    seal(library, facts)
    return key_of(compilers, after)


def _find_or_make(plan: Plan, known: set[str]) -> Built:
    recipe = plan.recipe
    folder = (recipe.cache or cache_folder() / "extensions") / f"{recipe.identifier}-{plan.key}"
    compilers = _compilers(plan)

    def is_current(facts: dict[str, Any]) -> bool:
        if not compilers.items() <= facts["compilers"].items():
            return False
        return facts["headers"] == headers.digests_of(facts["headers"], plan.folders)

    def find() -> Path | None:
        return next((entry for entry in entries_in(folder) if is_sealed(entry, is_current)), None)

    def make(staging: Path) -> Path:
        return folder / _make(plan, staging, known)

    library, facts = read_entry(make_once(folder / ".work", recipe.task, find, make))
    return Built(library, facts["module"], facts.get("names"))


def build_user_library(recipe: Recipe, target: Target) -> Built:
    known: set[str] = set()
    for _ in range(_ATTEMPTS):
        try:
            return _find_or_make(Plan(recipe, target), known)
        except _EditedMeanwhile:
            say(f"the sources of {recipe.name} changed during the build")
    raise OpwheelError(f"Cannot {recipe.task}: its sources keep changing during the build")
