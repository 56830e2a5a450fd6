"""Loads the chosen library into this process, once."""

from __future__ import annotations

import json
import threading
from dataclasses import dataclass
from pathlib import Path

import torch

from .._base.errors import OpwheelError
from .._base.op_table import CLASS_NAMESPACE, CLASSES, Table, namespace_of, takes_tensors
from .._library.choice import Choice, build_command, choose_for_classes, choose_for_python, explain
from .._library.installation import flavor_command, reinstall_command
from .._library.native import NativeLibrary
from .._library.windows_errors import RefusedDll
from .aliases import define_in_python, package_of, requested_namespaces
from .autocast import register_autocast
from .autograd import register_derivatives
from .batching import register_vmap_rule, supports_transforms
from .composites import define_composites
from .fakes import register_fake, supports_compilers
from .late_imports import refuse_late_import
from .lists import protect_lists
from .python_ops import define_python_ops
from .table import find_op, has_class, has_kernel, is_defined
from .tracing import let_traces_follow_sizes
from .upstream import INSTALLED, STAND_IN, import_upstream


@dataclass
class Loaded:
    choice: Choice
    native: NativeLibrary
    table: Table
    has_aliases: bool = False


_lock = threading.Lock()
_loaded: Loaded | None = None


def _open(choice: Choice) -> NativeLibrary:
    try:
        return NativeLibrary(choice.library.path, [Path(torch.__file__).with_name("lib")])
    except (OSError, OpwheelError) as error:
        problem = f"{choice.library.path} does not work with this build of torch or this system"
        is_pinned = choice.library.binding == "pinned"
        remedy = build_command() if is_pinned else reinstall_command(rebuild=True)
        if choice.library.flavor != "cpu":
            remedy = flavor_command(choice.library.flavor, rebuild=True)
        if isinstance(error, RefusedDll):
            remedy = error.remedy or remedy
        raise explain(f"{problem} ({error})", choice.torch, remedy) from None


def _add_missing_wiring(table: Table) -> None:
    for op in table["ops"]:
        if find_op(op["name"]) is None:
            raise OpwheelError(
                f"Another version of opwheel's library is already loaded, and lacks {op['name']}. "
                "Set OPWHEEL_LIBRARY to that file, or do not load it."
            )
        let_traces_follow_sizes(op["name"])
    if supports_transforms():
        define_composites()
        for op in filter(takes_tensors, table["ops"]):
            register_vmap_rule(op)
    if not supports_compilers():
        return
    # What is registered counts, not what was chosen: another copy may have been loaded first.
    is_pinned = torch.ops.opwheel._is_pinned()
    for op in table["ops"]:
        if not takes_tensors(op) or has_kernel(op["name"], "Meta"):
            continue
        register_fake(op)
        if is_pinned:
            continue
        protect_lists(op)
        if op["gradients"]:
            register_derivatives(op)
        if op["autocast_like"] >= 0:
            register_autocast(op)


def load_ops() -> Loaded:
    """Registers the opwheel:: ops alone."""
    global _loaded
    if _loaded:
        return _loaded
    # Outside the lock, which a child that is forked during a build would wait on for ever.
    choice = choose_for_python()
    with _lock:
        if _loaded is None:
            native = _open(choice)
            table: Table = json.loads(native.op_table_json())
            _add_missing_wiring(table)
            _loaded = Loaded(choice, native, table)
        return _loaded


def loaded_library() -> Path | None:
    return _loaded.choice.library.path if _loaded else None


def _define_aliases(loaded: Loaded, namespaces: list[str], states: dict[str, str]) -> None:
    """Those that are free. `states` has what import_upstream says of each one's package."""
    with _lock:
        free = [
            alias
            for alias in loaded.table["aliases"]
            if namespace_of(alias["name"]) in namespaces and not is_defined(alias["name"])
        ]
        if loaded.choice.library.binding == "pinned":
            loaded.native.define_aliases(namespaces)
        else:
            for alias in free:
                define_in_python(alias)
        define_python_ops(namespaces)
        # The others are old calls, which no package defines.
        present = [alias for alias in free if "." not in alias["name"]]
        for alias in present:
            let_traces_follow_sizes(alias["name"])
        for package in {package_of(namespace_of(alias["name"])) for alias in present}:
            if states[package] != INSTALLED:
                refuse_late_import(package, states[package])


def load_ops_and_aliases() -> None:
    loaded = load_ops()
    if loaded.has_aliases:
        return
    namespaces = requested_namespaces(loaded.table["aliases"])
    if CLASS_NAMESPACE in namespaces:
        namespaces.remove(CLASS_NAMESPACE)
    # Outside the lock, since these imports may wait for a thread that is waiting for it.
    states = {package: import_upstream(package) for package in map(package_of, namespaces)}
    _define_aliases(loaded, namespaces, states)
    if loaded.choice.library.binding == "pinned":
        load_classes()
    loaded.has_aliases = True


def load_classes() -> None:
    """Defines those of torchtext's that are free. Beside the stable library, a pinned one does."""
    loaded = load_ops()
    if CLASS_NAMESPACE not in requested_namespaces(loaded.table["aliases"]):
        return

    def are_all_taken() -> bool:
        return all(has_class(CLASS_NAMESPACE, name) for name in CLASSES)

    if are_all_taken():
        return
    state = import_upstream(CLASS_NAMESPACE)
    if are_all_taken():
        return
    choice = loaded.choice if loaded.choice.library.binding == "pinned" else choose_for_classes()
    with _lock:
        native = loaded.native if choice is loaded.choice else _open(choice)
        native.define_aliases([CLASS_NAMESPACE])
        if state != INSTALLED:
            refuse_late_import(CLASS_NAMESPACE, state)


def load_for_stand_in(package: str) -> None:
    """Defines the names that the real package would, and no others.

    So it imports no other package, such as a real torch_sparse that is just importing this one.
    """
    loaded = load_ops()
    requested = requested_namespaces(loaded.table["aliases"])
    own = [namespace for namespace in requested if package_of(namespace) == package]
    if own:
        _define_aliases(loaded, own, {package: STAND_IN})
