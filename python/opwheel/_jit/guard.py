"""Puts guard.cpp in charge of a 64-bit ELF library's initialisers: Note [The guard]."""

from __future__ import annotations

import ctypes
import itertools
import struct
import sys
from pathlib import Path

from .._base.errors import OpwheelError
from .._base.libtorch import Libtorch
from .._build.torch_flags import language_flags

IS_AVAILABLE = sys.platform == "linux"
OBJECT = "guard.o"
# Nothing refers to the guard, so the linker would drop it.
LINK_FLAGS = (OBJECT, "-Wl,-u,opwheel_guard") * IS_AVAILABLE

_MARK = b"opwheel guards this library".ljust(32, b"\0")
# Offsets in OpwheelGuard.
_START, _STOP, _FAILURE, _INITIALISERS, _FINALISERS, _MARKED = 0, 8, 16, 24, 40, 56
_PT_LOAD, _PT_DYNAMIC = 1, 2
_DT_INIT_ARRAY, _DT_FINI_ARRAY, _DT_INIT_ARRAYSZ, _DT_FINI_ARRAYSZ = 25, 26, 27, 28
_RTLD_DI_LINKMAP = 2


def compile_flags(name: str, libtorch: Libtorch) -> list[str]:
    flags = ["-fPIC", "-O1", "-w", "-fexceptions", "-fno-lto", "-fno-sanitize=all"]
    flags += [*language_flags(libtorch), f'-DOPWHEEL_NAME="{name}"']
    flags.append('-DOPWHEEL_TORCH="{}.{}"'.format(*libtorch.build.minor))
    return [*flags, "-c", str(Path(__file__).with_suffix(".cpp")), "-o", OBJECT]


def install(library: Path, task: str) -> None:
    content = bytearray(library.read_bytes())
    (table,) = struct.unpack_from("Q", content, 32)
    size, count = struct.unpack_from("HH", content, 54)
    # Each has a kind, flags, an offset, an address, a physical address and a size in the file.
    segments = [struct.unpack_from("IIQQQQ", content, table + i * size) for i in range(count)]
    # A library that is embedded as data has a mark too, but its guard is filled in.
    guard = content.find(bytes(_MARKED - _INITIALISERS) + _MARK) - _INITIALISERS
    addresses = [
        address + guard - offset
        for kind, _, offset, address, _, length in segments
        if kind == _PT_LOAD and offset <= guard < offset + length
    ]
    if not addresses:
        raise OpwheelError(f"Cannot {task}: a flag discards the check of torch's version")
    value_at = {
        struct.unpack_from("q", content, at)[0]: at + 8
        for kind, _, offset, _, _, length in segments
        if kind == _PT_DYNAMIC
        for at in range(offset, offset + length, 16)
    }
    for array, array_size, function, kept in [
        (_DT_INIT_ARRAY, _DT_INIT_ARRAYSZ, _START, _INITIALISERS),
        (_DT_FINI_ARRAY, _DT_FINI_ARRAYSZ, _STOP, _FINALISERS),
    ]:
        if array in value_at:
            (first,) = struct.unpack_from("q", content, value_at[array])
            (length,) = struct.unpack_from("q", content, value_at[array_size])
            struct.pack_into("qq", content, guard + kept, first - addresses[0], length)
            struct.pack_into("q", content, value_at[array], addresses[0] + function)
            struct.pack_into("q", content, value_at[array_size], 8)
    library.write_bytes(content)


def failure_of(library: ctypes.CDLL) -> str | None:
    """Not through a symbol, which a user's version script could hide."""
    if not IS_AVAILABLE:
        return None
    words = ctypes.POINTER(ctypes.c_size_t)
    link_map = words()
    handle = ctypes.c_void_p(library._handle)
    ctypes.CDLL(None).dlinfo(handle, _RTLD_DI_LINKMAP, ctypes.byref(link_map))
    base, dynamic = link_map[0], ctypes.cast(link_map[2], words)
    for at in itertools.takewhile(lambda at: dynamic[at], itertools.count(0, 2)):
        if dynamic[at] == _DT_INIT_ARRAY:
            failure = ctypes.c_char_p.from_address(base + dynamic[at + 1] + _FAILURE).value
            return None if failure is None else failure.decode(errors="replace").strip()
    return None
