"""What a library says that it is, in its build info and in its file name."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from opwheel._base.pins import pin_suffix
from opwheel._library.integrity import build_info, companion_info

from .faults import Fault

_EXTENSIONS = {"linux": "so", "macos": "dylib", "windows": "dll"}


def role_of(name: str) -> str:
    """The end of a file's name: "kernels" for a companion, a binding, or a pin as in "torch2_7"."""
    return PurePosixPath(name).stem.split("_", 2)[-1]


def info_of(name: str, content: bytes) -> dict[str, Any]:
    """Empty if there is none."""
    try:
        return companion_info(content) if role_of(name) == "kernels" else build_info(content)
    except (LookupError, ValueError):
        return {}


def _role_in(info: dict[str, Any]) -> str:
    if "binding" not in info:
        return "kernels"
    is_pinned = info["binding"] == "pinned"
    return pin_suffix(info["torch"], info["abi"]) if is_pinned else info["binding"]


def identity_faults(name: str, content: bytes, system: str) -> Iterator[Fault]:
    """The loaders choose a file by its name."""
    info = info_of(name, content)
    try:
        expected = f"libopwheel_{info['flavor']}_{_role_in(info)}.{_EXTENSIONS[system]}"
    except KeyError as key:
        yield Fault("build info", f"lacks {key}" if info else "none")
        return
    if name != expected:
        yield Fault("build info", f"is that of {expected}")
