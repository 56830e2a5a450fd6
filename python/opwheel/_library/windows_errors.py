"""Says in plain words why Windows refused a DLL. Its own messages name neither file nor cause."""

from __future__ import annotations

import re

from .._base.shell import python_command

NOT_FOUND, LACKS_FUNCTION, NOT_A_DLL, FAILED_TO_START = 126, 127, 193, 1114

_CPP_RUNTIME = re.compile(r"(msvcp|vcruntime)140\w*\.dll", re.IGNORECASE)
_TORCH = re.compile(r"(torch|c10)\w*\.dll", re.IGNORECASE)
_UPDATE_CPP_RUNTIME = "winget install Microsoft.VCRedist.2015+.x64"


class RefusedDll(OSError):
    """`remedy` is None where only another build of the refused file would help."""

    def __init__(self, code: int, cause: str, remedy: str | None = None) -> None:
        super().__init__(f"Windows error {code}: {cause}")
        self.remedy = remedy


def missing_dll(dll: str | None) -> RefusedDll:
    """`dll` is None if it is not known."""
    cause = f"it needs {dll or 'a DLL'}, which cannot be found or lacks a DLL of its own"
    if dll and _CPP_RUNTIME.fullmatch(dll):
        cause = f"it needs {dll} of the Visual C++ runtime, which is not installed"
        return RefusedDll(NOT_FOUND, cause, _UPDATE_CPP_RUNTIME)
    if dll and _TORCH.fullmatch(dll):
        remedy = python_command("pip", "install", "--force-reinstall", "torch")
        return RefusedDll(NOT_FOUND, cause, remedy)
    return RefusedDll(NOT_FOUND, cause)


def missing_function(function: str | None, path: str | None) -> RefusedDll:
    """`path` is that of the DLL which lacks it. Both are None if they are not known."""
    cause = f"it needs {function or 'a function'}, which {path or 'one of its DLLs'} lacks"
    dll = (path or "").rpartition("\\")[2]
    if _CPP_RUNTIME.fullmatch(dll):
        cause += ", since that Visual C++ runtime is too old"
        return RefusedDll(LACKS_FUNCTION, cause, _UPDATE_CPP_RUNTIME)
    if _TORCH.fullmatch(dll):
        cause += ", so it was built for another torch"
    return RefusedDll(LACKS_FUNCTION, cause)


def not_a_dll() -> RefusedDll:
    return RefusedDll(NOT_A_DLL, "it, or a DLL that it needs, is damaged or for another processor")


def failed_start(cpp_runtime: str | None) -> RefusedDll:
    """`cpp_runtime` is the path of the msvcp140.dll that is loaded, if one is."""
    cause = (
        "it, or a DLL that it needs, failed while starting. Most often the Visual C++ runtime is "
        "too old, or another package has loaded an old copy: then import torch before that package"
    )
    in_use = f". The one in use is {cpp_runtime}" if cpp_runtime else ""
    return RefusedDll(FAILED_TO_START, cause + in_use, _UPDATE_CPP_RUNTIME)
