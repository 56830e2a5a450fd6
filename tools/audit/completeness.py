"""Compares a wheel's libraries with the matrix."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from opwheel._flavors import pin_suffix, pins_of
from release.matrix import read_matrix

from .faults import Fault, for_each
from .identity import role_of

MATRIX = read_matrix()
_PLATFORM_WITH_TWO_ABIS = "linux-x86_64"


def listed_roles(flavor: str, platform: str) -> set[str]:
    """Those of the op libraries. Where each minor has only one, none is marked as old."""
    pins = pins_of(MATRIX, flavor, platform)
    roles = set()
    for pin in pins:
        minor, _, abi = pin.partition("-")
        if platform == _PLATFORM_WITH_TWO_ABIS:
            abi = abi or MATRIX["pins"][minor]["linux_x86_64_abis"][0]
        roles.add(pin_suffix(minor, abi))
    if MATRIX["flavors"][flavor]["stable"] and MATRIX["stable_since"] in pins:
        roles.add("stable")
    return roles


def matrix_faults(flavor: str, platform: str, infos: dict[str, dict[str, Any]]) -> Iterator[Fault]:
    """`infos` has the build info of each library, by the file's name."""
    found = {role_of(name) for name in infos} - {"kernels"}
    if platform != _PLATFORM_WITH_TWO_ABIS:
        found = {role.removesuffix("_oldabi") for role in found}
    listed = listed_roles(flavor, platform)
    yield from for_each("missing library", listed - found)
    yield from for_each("library outside the matrix", found - listed)

    wanted = MATRIX["flavors"][flavor].get("architectures")
    for name, info in infos.items():
        if (built := info.get("architectures")) != wanted:
            yield Fault("architectures", f"{built}, but the matrix has {wanted}", name)
