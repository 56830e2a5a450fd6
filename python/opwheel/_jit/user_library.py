"""Finds a user's library in the cache, or builds it."""

from __future__ import annotations

import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._base.cache import (
    cache_folder,
    digest,
    entries_in,
    is_sealed,
    key_of,
    make_once,
    read_entry,
    seal,
)
from .._base.errors import OpwheelError
from .._base.progress import say
from .._base.pruning import claim, prune
from .._build.compiler import find_compiler, program_identity, require_compiler
from .cuda import find_toolkit, require_toolkit
from .inputs import Inputs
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


def _make(plan: Plan, staging: Path, before: dict[Path, str | None]) -> str:
    """Gives the entry's name. `before` collects the digests of what attempts have read."""
    from . import headers, reading, survey
    from .commands import Commands

    recipe, task = plan.recipe, plan.recipe.task
    compiler, compilers = require_compiler(task), _compilers(plan)
    toolkit = require_toolkit(task) if plan.needs_nvcc else None
    if plan.target.with_cuda and not toolkit:
        toolkit = find_toolkit()
    say(f"building {recipe.name} for {plan.target.libtorch.build}")

    start = time.time()
    commands = Commands(plan, compiler, toolkit, staging)
    header_path = reading.header_path(commands)
    texts = headers.scan(plan.sources.values(), [*plan.folders, *header_path.own])
    before.update({file: digest(text) for file, text in texts.items()})
    commands.compile([*plan.sources.values(), *texts.values()])
    library, module = commands.link()
    try:
        searches = survey.searches_of(commands, header_path)
    except FileNotFoundError:
        raise _EditedMeanwhile from None
    inputs = Inputs.of_now(searches, plan.folders)
    if survey.was_edited(searches, plan, start, before) or any(
        source.read(task) != text for source, text in plan.sources.items()
    ):
        raise _EditedMeanwhile

    series = key_of(plan.settings, compilers, [str(source.path) for source in plan.sources])
    facts: dict[str, Any] = {"compilers": compilers, "inputs": asdict(inputs), "series": series}
    facts["module"] = module
    if plan.target.python:
        from .trial import try_loading

        facts["names"] = try_loading(library, module, task)
    if recipe.keep_intermediates:
        for file in [file for file in staging.iterdir() if file.is_file()]:
            file.rename(library.with_name(file.name))
    seal(library, facts)
    claim(library.parent)
    return key_of(compilers, inputs.key)


def _find_or_make(plan: Plan, before: dict[Path, str | None]) -> Built:
    recipe = plan.recipe
    root = recipe.cache or cache_folder() / "extensions"
    folder = root / f"{recipe.identifier}-{plan.key}"
    compilers = _compilers(plan)

    def is_current(facts: dict[str, Any]) -> bool:
        if not compilers.items() <= facts["compilers"].items():
            return False
        can_build = len(compilers) == len(facts["compilers"])
        return Inputs.from_json(facts["inputs"]).are_current(plan.folders, can_build)

    def find() -> Path | None:
        entries = (each for each in entries_in(folder) if not each.name.startswith("."))
        return next((each for each in entries if is_sealed(each, is_current) and claim(each)), None)

    def make(staging: Path) -> Path:
        return folder / _make(plan, staging, before)

    entry = find()
    if not entry:
        try:
            entry = make_once(folder / ".work", recipe.task, find, make)
            claim(entry)  # it may be that of a faster process
        finally:
            prune(root)
    library, facts = read_entry(entry)
    return Built(library, facts["module"], facts.get("names"))


def build_user_library(recipe: Recipe, target: Target) -> Built:
    before: dict[Path, str | None] = {}
    for _ in range(_ATTEMPTS):
        try:
            return _find_or_make(Plan(recipe, target), before)
        except _EditedMeanwhile:
            say(f"the sources of {recipe.name} changed during the build")
    raise OpwheelError(f"Cannot {recipe.task}: its sources keep changing during the build")
