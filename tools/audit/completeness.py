"""Compares a wheel's libraries with the matrix."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from opwheel._base.pins import abi_of_pin, minor_of_pin, pin_suffix, pins_of
from tools import read_matrix

from .faults import Fault, for_each
from .identity import role_of

MATRIX = read_matrix()


def listed_roles(flavor: str, platform: str) -> set[str]:
    """Those of the op libraries."""
    pins = pins_of(MATRIX, flavor, platform)
    roles = {pin_suffix(minor_of_pin(pin), abi_of_pin(MATRIX, pin, platform)) for pin in pins}
    if MATRIX["flavors"][flavor]["stable"] and MATRIX["stable_since"] in pins:
        roles.add("stable")
    return roles | {"onnxruntime"} if flavor == "cpu" else roles


def matrix_faults(flavor: str, platform: str, infos: dict[str, dict[str, Any]]) -> Iterator[Fault]:
    """`infos` has the build info of each library, by the file's name."""
    found = {role_of(name) for name in infos} - {"kernels"}
    listed = listed_roles(flavor, platform)
    yield from for_each("missing library", listed - found)
    yield from for_each("library outside the matrix", found - listed)

    wanted = MATRIX["flavors"][flavor].get("architectures")
    for name, info in infos.items():
        if (built := info.get("architectures")) != wanted:
            yield Fault("architectures", f"{built}, but the matrix has {wanted}", name)
