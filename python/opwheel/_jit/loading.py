"""Builds a recipe for the running torch, loads it once, and collects what it defines."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from .._base.errors import OpwheelError
from .._base.libtorch import installed_libtorch
from .names import Names, Watch, taken
from .opening import import_module, open_library
from .plan import Interpreter, Target
from .recipe import Recipe
from .user_library import Built, build_user_library


@dataclass(frozen=True)
class Contents:
    attributes: dict[str, Any]
    ambiguous: dict[str, list[str]]  # a name, and the namespaces that have it


_OF_EVERY_MODULE = ("__name__", "__loader__", "__package__", "__spec__")
# Reentrant, since a module's initialiser can run Python that uses another extension.
_lock = threading.RLock()
_loaded: dict[str, Contents] = {}
_registered_by: dict[str, Names] = {}


def _target(recipe: Recipe) -> Target:
    # Before pybind11 3, a module shares types with torch only if it is built with these.
    macros = "PYBIND11_COMPILER_TYPE", "PYBIND11_STDLIB", "PYBIND11_BUILD_ABI"
    values = {macro: getattr(torch._C, f"_{macro}", None) for macro in macros}
    flags = [f'-D{macro}="{value}"' for macro, value in values.items() if value is not None]
    tag = f"{sys.implementation.cache_tag}{getattr(sys, 'abiflags', '')}"
    python = Interpreter(tag, Path(torch.__file__).parent, flags)

    has_gpu = (
        recipe.with_cuda is not False and bool(torch.version.cuda) and torch.cuda.is_available()
    )
    with_cuda = has_gpu if recipe.with_cuda is None else recipe.with_cuda
    needs_gpus = has_gpu and any(source.is_cuda for source in recipe.sources)
    devices = range(torch.cuda.device_count()) if needs_gpus else ()
    gpus = ["{}.{}".format(*torch.cuda.get_device_capability(device)) for device in devices]
    return Target(installed_libtorch(), with_cuda, python, gpus)


def _collect(names: Names) -> Contents:
    found: dict[str, dict[str, Any]] = defaultdict(dict)
    attributes: dict[str, Any] = {}
    for namespace, name in (each.split(".") for each in names["classes"]):
        found[name][namespace] = getattr(getattr(torch.classes, namespace), name)
    for namespace, name in (each.rpartition(".")[0].split("::") for each in names["ops"]):
        found[name][namespace] = getattr(getattr(torch.ops, namespace), name)
    for namespace in {each for by_namespace in found.values() for each in by_namespace}:
        attributes[namespace] = ModuleType(namespace)
        vars(attributes[namespace]).update(
            {name: each[namespace] for name, each in found.items() if namespace in each}
        )
    ambiguous = {}
    for name, by_namespace in found.items():
        if len(by_namespace) > 1:
            ambiguous[name] = sorted(by_namespace)
        else:
            (attributes[name],) = by_namespace.values()
    return Contents(attributes, ambiguous)


def _is_open(path: Path) -> bool:
    """By another road, such as torch.ops.load_library."""
    try:
        ctypes.CDLL(str(path), mode=os.RTLD_NOLOAD)
    except OSError:
        return False
    return True


def _conflict(name: str, built: Built) -> str | None:
    if _is_open(built.path):
        return None
    # With its names unknown, those of its earlier build are the best guess.
    names = built.names or _registered_by.get(name)
    return next(taken(names), None) if names else None


def _load(name: str, built: Built) -> Contents:
    conflict = _conflict(name, built)
    if conflict:
        raise OpwheelError(
            f"Cannot load {name}: this process already has {conflict}, perhaps from an earlier "
            "build, and torch cannot replace it. Restart Python, or use another name."
        )
    known = built.names if built.names and not built.names["threw"] else Watch(built.path)
    try:
        open_library(built.path)
        module = import_module(built.path, built.module) if built.module else None
    except (OSError, ImportError) as error:
        raise OpwheelError(f"Cannot load {name}: {error}") from error
    _registered_by[name] = known.added() if isinstance(known, Watch) else known
    contents = _collect(_registered_by[name])
    if module:
        own = {key: value for key, value in vars(module).items() if key not in _OF_EVERY_MODULE}
        contents.attributes.update(own)
    contents.attributes["__file__"] = str(built.path)
    return contents


def load(recipe: Recipe) -> Contents:
    # It has no headers, and its child processes would be the app again.
    if hasattr(sys, "frozen"):
        raise OpwheelError(
            f"Cannot build {recipe.name} in a frozen app. Build it first with `opwheel build`, "
            "add the file to the app, and load it with torch.ops.load_library."
        )
    built = build_user_library(recipe, _target(recipe))
    # The same build may lie in two caches.
    key = "/".join(built.path.parts[-3:])
    with _lock:
        if key not in _loaded:
            _loaded[key] = _load(recipe.name, built)
        return _loaded[key]
