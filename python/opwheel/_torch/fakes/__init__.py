"""Fake kernels: the shapes and dtypes of each op's results, for torch.compile and torch.export.

They check only what they read. The real kernel checks the rest when the compiled model runs.
"""

from __future__ import annotations

from typing import Any

import torch

from ..._base.errors import OpwheelError
from ..._base.libtorch import imported_torch
from ..._base.op_table import Op
from ..table import defaults_of, find_op, fragment
from ..untraced import untraced
from . import audio, dense, edges, old_calls, points, sampling, scatter, sparse, vision  # noqa: F401  (for KERNELS)
from .shapes import KERNELS, BadShapeError


def supports_compilers() -> bool:
    return imported_torch().minor >= (2, 10)


def _check_one_device(op: Op, arguments: tuple[Any, ...]) -> None:
    """One meta tensor is enough to send a call here, and the others' values would be lost."""
    tensors = {}
    for declared, value in zip(op["arguments"], arguments):
        if isinstance(value, torch.Tensor):
            tensors[declared["name"]] = value
        elif declared["type"] == "Tensor[]":
            tensors.update({f"{declared['name']}[{i}]": x for i, x in enumerate(value or ())})
    on_meta = [name for name, tensor in tensors.items() if tensor.device.type == "meta"]
    # A seed is always drawn on the CPU.
    seed = op["seed"] >= 0 and op["arguments"][op["seed"]]["name"]
    for name, tensor in tensors.items():
        if on_meta and name not in on_meta and name != seed:
            raise BadShapeError(f"{on_meta[0]} is on meta, but {name} is on {tensor.device}")


def register_fake(op: Op) -> None:
    name, overload = op["name"], find_op(op["name"]).default
    shapes_of = KERNELS.get(name.partition("::")[2])
    if shapes_of is None:
        raise OpwheelError(f"{name} has no fake kernel in {__name__}")
    defaults = defaults_of(overload)

    @untraced
    def kernel(*given: Any) -> Any:
        arguments = given + defaults[len(given) :]
        try:
            _check_one_device(op, arguments)
            return shapes_of(*arguments)
        except BadShapeError as error:
            raise RuntimeError(f"{name}: {error}") from None

    torch.library.register_fake(name, kernel, lib=fragment("opwheel"))
