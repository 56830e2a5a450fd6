"""The rules for one library."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from . import allowed, symbols
from .binary import Binary
from .faults import Fault, for_each
from .formats import Unreadable, describe
from .identity import identity_faults, role_of
from .tags import Tag


def library_faults(name: str, content: bytes, tags: Sequence[Tag] = ()) -> Iterator[Fault]:
    """`tags` are those of its wheel."""
    try:
        binary = describe(content)
    except Unreadable as error:
        yield Fault("unreadable", error)
        return
    role = role_of(name)
    yield from identity_faults(name, content, binary.system)
    yield from _dependencies(binary, role)
    yield from _imports(binary, role)
    yield from _exports(binary, role)
    yield from _linking(binary)
    if role != "kernels":
        # PE cuts a section's name to eight letters.
        yield from for_each("device code", (x for x in binary.sections if ".nv_fatb" in x))
    for tag in tags:
        yield from _promises(binary, tag)


def _dependencies(binary: Binary, role: str) -> Iterator[Fault]:
    pattern = allowed.RUNTIME[binary.system]
    if role not in symbols.WITHOUT_TORCH:
        pattern += "|" + allowed.TORCH[binary.system]
    others = (name for name in binary.dependencies if not re.fullmatch(pattern, name))
    return for_each("forbidden dependency", others)


def _imports(binary: Binary, role: str) -> Iterator[Fault]:
    names = [symbol.name for symbol in binary.imports]
    for owner, pattern in symbols.FOREIGN.items():
        yield from for_each(f"{owner} symbol", filter(pattern.fullmatch, names))
    if role in symbols.WITHOUT_TORCH:
        yield from for_each("torch symbol", filter(_is_of_torch, names))
    if role == "stable":
        torch = allowed.TORCH[binary.system]
        from_torch = [x.name for x in binary.imports if re.fullmatch(torch, x.provider)]
        from_torch += filter(_is_of_torch, names)
        unstable = (name for name in from_torch if not symbols.TORCH_SHIM.fullmatch(name))
        yield from for_each("unstable symbol", unstable)


def _is_of_torch(name: str) -> bool:
    return bool(symbols.TORCH_SHIM.fullmatch(name) or symbols.TORCH_CXX.fullmatch(name))


def _exports(binary: Binary, role: str) -> Iterator[Fault]:
    expected = {symbols.WITHOUT_TORCH[role]} if role in symbols.WITHOUT_TORCH else symbols.C_API
    found = set(binary.exports)
    if role == "kernels" and binary.system == "windows":
        # cudart_static.lib exports it by a directive of its own. It is a flag for the driver.
        found.discard("NvOptimusEnablementCuda")
    if role.startswith("torch") and binary.system == "windows":
        # torch's C++ headers put dllexport on some of its own classes, whoever includes them.
        found -= {x for x in found if symbols.TORCH_CXX.fullmatch(x) and "@opwheel@" not in x}
    yield from for_each("extra export", found - expected)
    yield from for_each("missing export", expected - found)


def _linking(binary: Binary) -> Iterator[Fault]:
    # Not even a relative one: the host has loaded its own libtorch before it loads us.
    yield from for_each("search path", binary.search_paths)
    yield from for_each("debug path", binary.debug_paths)
    yield from for_each("loose binding", binary.loose_bindings)
    if "/" in binary.own_name.removeprefix("@rpath/"):
        yield Fault("path in own name", binary.own_name)
    if binary.executable_stack:
        yield Fault("executable stack", binary.executable_stack)


def _promises(binary: Binary, tag: Tag) -> Iterator[Fault]:
    if binary.platform != tag.platform:
        yield Fault(f"wrong platform for {tag.name}", binary.platform)
        return
    too_new = (version for version in binary.versions if not tag.allows(version))
    yield from for_each(f"too new for {tag.name}", too_new)
    if binary.system == "linux" and tag.newest:
        # libtorch exports bits of a newer libstdc++ by accident, and the linker takes those if
        # libtorch comes first on its command line. They bear no version, so auditwheel passes
        # them, but with another build of torch an old system may have none.
        unversioned = (x.name for x in binary.imports if not x.provider and not x.weak)
        borrowed = (name for name in unversioned if not _is_of_torch(name))
        yield from for_each("unversioned symbol (link -lstdc++ before torch)", borrowed)
