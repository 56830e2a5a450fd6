"""Rewrites what the older exporter would refuse or get wrong in models that use our ops."""

from __future__ import annotations

from typing import Any

import torch

from ._catalog import USER_OPS, aliases, cannot_export, check_user_op, naming
from ._script_nodes import constant, insert, nodes_of
from ._script_writes import keep_writes

_SPARSE_CSR = 2  # c10::Layout
_SPMM = {"sum": "sum", "mean": "mean", "amin": "min", "amax": "max", "min": "min", "max": "max"}


def _split_cumsum(graph: Any, node: Any) -> None:
    """torch_cluster builds its pointers with `cumsum(..., out=)`."""
    *inputs, out = node.inputs()
    copied = [out, insert(graph, node, node.kind(), inputs), constant(graph, node, False)]
    node.output().replaceAllUsesWith(insert(graph, node, "aten::copy_", copied))
    node.destroy()


def _split_out(graph: Any, node: Any, position: int) -> None:
    """The exporter knows nothing of a custom op's writes, and would drop them."""
    inputs = list(node.inputs())
    out, none = inputs[position], constant(graph, node, None)
    if not isinstance(out.type(), torch.TensorType):
        raise cannot_export(node.kind(), "only the running model knows if `out` is None")
    inputs[position] = insert(graph, node, "aten::clone", [out, none])
    result = insert(graph, node, node.kind(), inputs, node.outputsSize())
    node.replaceAllUsesWith(result.node())
    copied = insert(graph, node, "aten::copy_", [out, result, constant(graph, node, False)])
    result.replaceAllUsesAfterNodeWith(copied.node(), copied)
    node.destroy()


def _multiply_with_ours(graph: Any, node: Any) -> None:
    """PyTorch Geometric multiplies through torch's own CSR tensors."""
    sparse, dense, *reduce = node.inputs()
    how = _SPMM.get(reduce[0].toIValue()) if reduce else "sum"
    maker = sparse.node()
    while maker.kind() == "aten::to":
        maker = maker.inputsAt(0).node()
    is_csr = maker.kind() == "aten::sparse_csr_tensor"
    if maker.kind() == "aten::sparse_compressed_tensor":
        layout = list(maker.inputs())[-3].toIValue()
        is_csr = layout == _SPARSE_CSR
    if how and is_csr:
        inputs = [*list(maker.inputs())[:3], dense]
        inputs[2] = insert(graph, node, "aten::type_as", [inputs[2], dense])
        results = 2 if how in ("min", "max") else 1
        product = insert(graph, node, f"opwheel::spmm_{how}", inputs, results)
        node.output().replaceAllUsesWith(product)
        node.destroy()


def separate_results(branch: Any) -> None:
    """A branch may give one tensor for two results, as in torch_cluster's knn_graph.

    If they are optional, the exporter makes the second None. Else onnxruntime loses it.
    """
    for block in branch.blocks():
        end = block.returnNode()
        given = list(end.inputs())
        for position, (result, value) in enumerate(zip(branch.outputs(), given)):
            is_at_risk = isinstance(result.type(), torch.OptionalType) or value in given[:position]
            if is_at_risk and isinstance(value.type(), torch.TensorType):
                copy = block.addNode("onnx::Identity", [value])
                end.replaceInput(position, copy.output().setType(value.type()))


def _answer(node: Any) -> bool | None:
    """To a question that a script asks about its arguments, if the graph settles it."""
    if node.kind() == "prim::requires_grad":
        return False
    if node.kind() != "prim::isinstance":
        return None
    kind = node.input().type()
    if kind.kind() in ("UnionType", "OptionalType", "AnyType"):
        return None
    return any(kind.isSubtypeOf(each) for each in node.tys("types"))


def _settle_questions(graph: Any) -> None:
    """Functions that take an int or a pair, or a tensor or a list, ask these."""
    while answers := [(node, x) for node in nodes_of(graph) if (x := _answer(node)) is not None]:
        for node, answer in answers:
            node.output().replaceAllUsesWith(constant(graph, node, answer))
            node.destroy()
        torch._C._jit_pass_constant_propagation(graph)
        torch._C._jit_pass_peephole(graph, True)


def repair(graph: Any) -> None:
    torch._C._jit_pass_inline(graph)
    _settle_questions(graph)
    outs = {name: alias["out"] for name, alias in aliases().items() if alias["out"] >= 0}

    def has_out(node: Any) -> bool:
        if node.kind() not in outs:
            return False
        out = node.inputsAt(outs[node.kind()])
        is_private = out.node().kind() == "aten::clone" and len(out.uses()) == 1
        is_private &= out.node().owningBlock() is node.owningBlock()
        return not is_private and not out.node().mustBeNone()

    if any(map(has_out, nodes_of(graph))):
        torch._C._jit_pass_constant_propagation(graph)
    for node in nodes_of(graph):
        if node.kind() in USER_OPS:
            with naming(node.kind()):
                check_user_op(torch._C.parse_schema(node.schema()))
        elif has_out(node):
            _split_out(graph, node, outs[node.kind()])
        elif node.kind() == "aten::cumsum" and node.inputsSize() == 4:
            _split_cumsum(graph, node)
        elif node.kind() == "aten::_sparse_mm":
            _multiply_with_ours(graph, node)
    keep_writes(graph)
