"""Keeps a script's list of tensors whole.

torch's stable ABI moves the tensors out of the list that it hands to a kernel, and TorchScript goes
on using that list. A kernel in Python gets a copy, so one stands in front of the library's.
"""

from __future__ import annotations

from typing import Any

import torch

from .._base.op_table import Op, namespace_of
from .table import find_op, fragment
from .untraced import untraced


def protect_lists(op: Op) -> None:
    if all(each["type"] != "Tensor[]" for each in op["arguments"]):
        return
    overload = find_op(op["name"]).default

    @untraced
    def kernel(keys: Any, *given: Any) -> Any:
        return overload.redispatch(keys.remove(torch._C.DispatchKey.BackendSelect), *given)

    # No mode leaves this key out, as inference mode does Autograd.
    fragment(namespace_of(op["name"])).impl(overload, kernel, "BackendSelect", with_keyset=True)
