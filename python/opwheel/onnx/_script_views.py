"""Which values of a TorchScript graph share memory, and which nodes write to it."""

from __future__ import annotations

from typing import Any

import torch

# These copy only if they must.
_MAY_COPY = "aten::contiguous", "aten::flatten", "aten::reshape", "aten::reshape_as"
_CHANGE_NO_VALUE = {
    f"aten::{name}_"
    for name in ("detach", "requires_grad", "resize", "squeeze", "t", "transpose", "unsqueeze")
}
_READ_NO_VALUE = {
    *(f"aten::{name}" for name in ("dim", "len", "numel", "size", "is_floating_point")),
    *(f"aten::{name}_like" for name in ("empty", "full", "ones", "zeros")),
    *(f"aten::new_{name}" for name in ("empty", "full", "ones", "zeros")),
    "prim::device",
    "prim::dtype",
}


def _takes_tensor(node: Any) -> bool:
    return node.inputsSize() > 0 and isinstance(node.inputsAt(0).type(), torch.TensorType)


def writes(node: Any) -> bool:
    """Whether it changes the values of its first argument, which it then gives."""
    kind = node.kind()
    if not kind.startswith("aten::") or kind in _CHANGE_NO_VALUE or not _takes_tensor(node):
        return False
    if kind.endswith("__"):
        return kind.startswith("aten::__i") and not kind.startswith("aten::__is")
    return kind.endswith("_")


def is_doubtful(view: Any) -> bool:
    """Whether only the running model knows if it is a copy. A trace has the strides that tell."""
    node = view.node()
    return node.kind() in _MAY_COPY and node.inputsAt(0).type().strides() is None


def _copies(view: Any) -> bool:
    node = view.node()
    source = node.inputsAt(0).type()
    if node.kind() == "aten::to":
        is_told_to = list(node.inputs())[-2].toIValue() is True
        return is_told_to or source.dtype() is None or source.dtype() != view.type().dtype()
    if node.kind() not in _MAY_COPY or is_doubtful(view):
        return False
    like = torch.empty_strided(source.sizes(), source.strides(), device="meta")
    if node.kind() == "aten::contiguous":
        return not like.is_contiguous()
    reshaped = like.reshape(view.type().sizes() or [-1])
    return reshaped._base is None


def viewed_by(value: Any) -> Any:
    """What it is a view of, or None. A list of views counts as one."""
    node = value.node()
    if node.kind() == "prim::unchecked_cast" and _takes_tensor(node):
        return node.input()
    if node.kind() in ("prim::ListUnpack", "aten::__getitem__"):
        views = node.inputsAt(0)
        return views if viewed_by(views) is not None else None
    if not node.kind().startswith("aten::") or node.kind().endswith("_") or not _takes_tensor(node):
        return None
    schemas = torch._C._jit_get_schemas_for_operator(node.kind())
    marks = (each.arguments[0].alias_info for each in schemas if each.arguments)
    is_view = any(mark and not mark.is_write for mark in marks) and not _copies(value)
    return node.inputsAt(0) if is_view else None


def path_to(value: Any) -> list[Any]:
    """From the tensor that owns the memory, through each view. A write is no step."""
    path = []
    while value is not None:
        if writes(value.node()):
            value = value.node().inputsAt(0)
        else:
            path.append(value)
            value = viewed_by(value)
    return path[::-1]


def readings_of(value: Any) -> list[Any]:
    """The uses that need its values. Making a further view needs none yet."""
    return [
        use
        for use in value.uses()
        if use.user.kind() not in _READ_NO_VALUE
        and not (use.offset == 0 and any(map(viewed_by, use.user.outputs())))
    ]
