"""Loads a shared library. On Windows that takes a search path, and a diagnosis if it fails."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from . import windows_errors as errors
from .binaries import pe_imports

if sys.platform == "win32":
    # Python's folder, the system's, and those of add_dll_directory; never the current one.
    _SEARCH_DEFAULT_FOLDERS = 0x1000
    _SEARCH_OWN_FOLDER = 0x100
    _NO_ERROR_DIALOGS = 0x1

    _kernel32 = ctypes.WinDLL("kernel32")
    _kernel32.GetModuleHandleW.restype = ctypes.c_void_p

    @contextmanager
    def _searching(folders: Iterable[Path]) -> Iterator[None]:
        with ExitStack() as undo:
            mode = ctypes.c_uint32()
            _kernel32.SetThreadErrorMode(_NO_ERROR_DIALOGS, ctypes.byref(mode))
            undo.callback(_kernel32.SetThreadErrorMode, mode, None)
            for folder in folders:
                with suppress(OSError):  # it need not exist
                    undo.enter_context(os.add_dll_directory(str(folder.absolute())))
            yield

    def _path_of_loaded(dll: str) -> str | None:
        handle, path = _kernel32.GetModuleHandleW(dll), ctypes.create_unicode_buffer(32768)
        if handle:
            _kernel32.GetModuleFileNameW(ctypes.c_void_p(handle), path, len(path))
        return path.value or None

    def _code_of(error: OSError) -> int:
        # ctypes drops the number of this one.
        return errors.NOT_FOUND if isinstance(error, FileNotFoundError) else error.winerror

    def _first_unmet_import(path: Path) -> OSError | None:
        """Does what the system's loader did, one DLL at a time, to see where it stopped."""
        with suppress(ImportError, OSError, ValueError):
            for dll, functions in pe_imports(path.read_bytes()).items():
                try:
                    needed = ctypes.CDLL(dll, winmode=_SEARCH_DEFAULT_FOLDERS)
                except FileNotFoundError:
                    return errors.missing_dll(dll)
                for function in functions:
                    if not hasattr(needed, function):
                        return errors.missing_function(function, _path_of_loaded(dll) or dll)
        return None

    def _diagnosis(path: Path, error: OSError) -> OSError:
        code = _code_of(error)
        if code == errors.NOT_FOUND:
            return _first_unmet_import(path) or errors.missing_dll(None)
        if code == errors.LACKS_FUNCTION:
            return _first_unmet_import(path) or errors.missing_function(None, None)
        if code == errors.FAILED_TO_START:
            return errors.failed_start(_path_of_loaded("msvcp140.dll"))
        return errors.not_a_dll() if code == errors.NOT_A_DLL else error


def open_library(path: Path, dll_folders: Iterable[Path]) -> ctypes.CDLL:
    """Windows looks for the DLLs that it needs beside it, and in `dll_folders`. Raises OSError."""
    if sys.platform == "win32":
        with _searching([path.parent, *dll_folders]):
            try:
                winmode = _SEARCH_OWN_FOLDER | _SEARCH_DEFAULT_FOLDERS
                return ctypes.CDLL(str(path.absolute()), winmode=winmode)
            except OSError as error:
                raise _diagnosis(path, error) from None
    return ctypes.CDLL(str(path))
