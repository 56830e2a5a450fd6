"""The library's C API (csrc/capi/opwheel.h), through ctypes."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .._base.errors import OpwheelError
from .dlopen import open_library

_OK = 0
_SECOND_COPY = 3


@contextmanager
def _no_aliases_on_load() -> Iterator[None]:
    """The shim defines the aliases itself, once the upstream packages have had their turn."""
    before = os.environ.get("OPWHEEL_ALIASES")
    os.environ["OPWHEEL_ALIASES"] = "none"
    try:
        yield
    finally:
        if before is None:
            del os.environ["OPWHEEL_ALIASES"]
        else:
            os.environ["OPWHEEL_ALIASES"] = before


class NativeLibrary:
    """Raises OSError if the system's loader refuses the file. Import torch first."""

    def __init__(self, path: Path, dll_folders: Iterable[Path] = ()) -> None:
        with _no_aliases_on_load():
            self._c = open_library(path, dll_folders)
        for name in ("last_error", "cpu", "internal_op_table"):
            getattr(self._c, f"opwheel_{name}").restype = ctypes.c_char_p
        status = self._c.opwheel_load_status()
        if status != _SECOND_COPY:
            self._check(status)

    def _error(self) -> OpwheelError:
        return OpwheelError(self._c.opwheel_last_error().decode(errors="replace"))

    def _check(self, status: int) -> None:
        if status != _OK:
            raise self._error()

    def _text(self, result: bytes | None) -> str:
        if result is None:
            raise self._error()
        return result.decode()

    def op_table_json(self) -> str:
        return self._text(self._c.opwheel_internal_op_table())

    def define_aliases(self, namespaces: Iterable[str]) -> None:
        self._check(self._c.opwheel_define_aliases(",".join(namespaces).encode()))

    def cpu(self) -> str:
        return self._text(self._c.opwheel_cpu())

    def set_cpu(self, name: str) -> None:
        self._check(self._c.opwheel_set_cpu(name.encode()))
