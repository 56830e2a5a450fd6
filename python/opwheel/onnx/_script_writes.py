"""Keeps the older exporter from losing a write to a tensor that has views.

To it a view is a copy. It follows a write to a whole tensor, and an assignment to slices that were
made on the same line of code. So every write gets one of those forms, and a view that is read after
a write is made again.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from typing import Any

import torch

from ._catalog import cannot_export
from ._script_nodes import constant, insert, nodes_of
from ._script_views import is_doubtful, path_to, readings_of, viewed_by, writes

_INT64 = 4  # c10::ScalarType


def _may_follow(node: Any, write: Any) -> bool:
    """In a loop, what stands before a write also runs after it."""
    outer = write.owningBlock().owningNode()
    while outer is not None and outer.kind() != "prim::Loop":
        outer = outer.owningBlock().owningNode()
    return outer is not None or (node != write and node.isAfter(write))


def _made_again(graph: Any, views: list[Any], source: Any, user: Any) -> Any:
    """The same views, one of the other, of what `source` holds just before `user`."""
    for view in views:
        if view.node().kind() != "aten::to":
            node = graph.createClone(view.node(), lambda each: each)
            node.replaceInput(0, source)
            node.insertBefore(user)
            node.copyMetadata(user)
            source = node.outputsAt(view.offset())
    return source


def _is_plain_assignment(write: Any, views: list[Any]) -> bool:
    """As in `x[1:, 0] = y`: each dimension is sliced once, and from the first to the last."""
    next_dim = 0
    for node in (view.node() for view in views):
        if node.kind() not in ("aten::slice", "aten::select"):
            return False
        dim = node.inputsAt(1).toIValue()
        is_last = dim is not None and dim < 0 and len(views) == 1
        if dim is None or (dim < next_dim and not is_last):
            return False
        next_dim = dim + (node.kind() == "aten::slice")
    return write.kind() in ("aten::copy_", "aten::index_put_")


def _write_to_whole(graph: Any, write: Any, whole: Any, views: list[Any]) -> None:
    """The same views of each element's position tell where the new values go."""

    def add(kind: str, *inputs: Any, dtype: torch.dtype | None = None) -> Any:
        given = [x if isinstance(x, torch.Value) else constant(graph, write, x) for x in inputs]
        made = insert(graph, write, kind, given)
        return made.setType(made.type().with_dtype(dtype)) if dtype else made

    count = add("aten::numel", whole).setType(torch.IntType.get())
    places = add("aten::arange", count, _INT64, None, None, None, dtype=torch.int64)
    places = _made_again(graph, views, add("aten::view_as", places, whole), write)
    if write.kind() == "aten::copy_":
        part = add("aten::type_as", add("aten::expand_as", write.inputsAt(1), places), whole)
    else:
        part = add("aten::clone", _made_again(graph, views, whole, write), None)
        part = add(write.kind(), part.setType(views[-1].type()), *list(write.inputs())[1:])
    flat = [add("aten::reshape", x, [-1]) for x in (whole, places, part.setType(views[-1].type()))]
    changed = add("aten::view_as", add("aten::scatter", flat[0], 0, *flat[1:]), whole)
    add("aten::copy_", whole, changed, False).setType(whole.type())
    write.destroy()


def _check_is_certain(views: list[Any], write: Any) -> None:
    for view in views:
        if is_doubtful(view) and _may_follow(write, view.node()):
            raise cannot_export(
                write.kind(),
                f"only the running model knows if {view.node().kind()} has copied what this writes "
                "to. Use view or clone there, or export a trace",
            )


def _check_no_list_holds(values: list[Any], all_writes: list[Any]) -> None:
    """A script's list would keep the values from before the write."""
    for adding in (use.user for value in values for use in value.uses()):
        if adding.kind() in ("prim::ListConstruct", "aten::append"):
            holder = adding.inputsAt(0) if adding.kind() == "aten::append" else adding.output()
            for write in (each for each in all_writes if each.isAfter(adding)):
                if any(use.user != write and use.user.isAfter(write) for use in holder.uses()):
                    raise cannot_export(
                        write.kind(), "it writes to a tensor that a list holds. Export a trace"
                    )


def _mend(graph: Any, values: list[Any], all_writes: list[Any]) -> None:
    """For the values that share one tensor's memory."""
    for write in all_writes:
        write.output().replaceAllUsesWith(write.inputsAt(0))

    def later_readings(value: Any) -> list[Any]:
        return [
            use
            for use in readings_of(value)
            if (use.offset > 0 or use.user not in all_writes)
            and any(_may_follow(use.user, write) for write in all_writes)
        ]

    # The last view that all of these go through can count as a tensor of its own.
    affected = [*(write.inputsAt(0) for write in all_writes), *filter(later_readings, values)]
    steps = zip(*map(path_to, affected))
    shared = [step[0] for step in itertools.takewhile(lambda step: len(set(step)) == 1, steps)]
    while not isinstance(shared[-1].type(), torch.TensorType):
        shared.pop()
    whole, depth = shared[-1], len(shared)

    for value, write in itertools.product(affected, all_writes):
        _check_is_certain(path_to(value)[depth:], write)
    for value in dict.fromkeys(affected):
        for use in later_readings(value):
            use.user.replaceInput(
                use.offset, _made_again(graph, path_to(value)[depth:], whole, use.user)
            )
    for write in all_writes:
        views = path_to(write.inputsAt(0))[depth:]
        if _is_plain_assignment(write, views):
            write.replaceInput(0, _made_again(graph, views, whole, write))
        elif views:
            _write_to_whole(graph, write, whole, views)


def keep_writes(graph: Any) -> None:
    if not any(map(writes, nodes_of(graph))):
        return
    # In a script, these settle what a tuple holds and what an optional `out` is.
    torch._C._jit_pass_lower_all_tuples(graph)
    torch._C._jit_pass_peephole(graph, True)
    torch._C._jit_pass_constant_propagation(graph)
    views, writes_to = defaultdict(list), defaultdict(list)
    for node in nodes_of(graph):
        if writes(node):
            writes_to[path_to(node.inputsAt(0))[0]].append(node)
        for value in node.outputs():
            if viewed_by(value) is not None:
                views[path_to(value)[0]].append(value)
    for owner, all_writes in writes_to.items():
        _check_no_list_holds([owner, *views[owner]], all_writes)
        if views[owner]:
            _mend(graph, [owner, *views[owner]], all_writes)
