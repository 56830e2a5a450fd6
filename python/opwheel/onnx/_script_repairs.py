"""Rewrites what the upstream packages' Python leaves in TorchScript, and the exporter cannot take.

torch_cluster builds its pointers with `cumsum(..., out=)`, and PyTorch Geometric multiplies through
torch's own CSR tensors.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch

_SPARSE_CSR = 2  # c10::Layout
_SPMM = {"sum": "sum", "mean": "mean", "amin": "min", "amax": "max", "min": "min", "max": "max"}


def _nodes(block: Any) -> Iterator[Any]:
    for node in list(block.nodes()):
        for inner in node.blocks():
            yield from _nodes(inner)
        yield node


def _insert(graph: Any, before: Any, kind: str, inputs: list[Any], results: int = 1) -> Any:
    node = graph.create(kind, inputs, results)
    node.insertBefore(before)
    node.copyMetadata(before)
    return node.outputsAt(0)


def _split_out(graph: Any, node: Any) -> None:
    *inputs, out = node.inputs()
    result = _insert(graph, node, node.kind(), inputs)
    with graph.insert_point_guard(node):
        blocking = graph.insertConstant(False)
    node.output().replaceAllUsesWith(_insert(graph, node, "aten::copy_", [out, result, blocking]))
    node.destroy()


def _multiply_with_ours(graph: Any, node: Any) -> None:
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
        results = 2 if how in ("min", "max") else 1
        product = _insert(graph, node, f"opwheel::spmm_{how}", inputs, results)
        node.output().replaceAllUsesWith(product)
        node.destroy()


def separate_optional_results(branch: Any) -> None:
    """If a branch gives one tensor for two optional results, the exporter makes the second None.

    torch_cluster's knn_graph has such a branch, and would search the wrong clouds.
    """
    for block in branch.blocks():
        end = block.returnNode()
        for position, (result, given) in enumerate(zip(branch.outputs(), list(end.inputs()))):
            is_optional = isinstance(result.type(), torch.OptionalType)
            if is_optional and isinstance(given.type(), torch.TensorType):
                copy = block.addNode("onnx::Identity", [given])
                end.replaceInput(position, copy.output().setType(given.type()))


def _repair_for(node: Any) -> Any:
    if node.kind() == "aten::cumsum" and node.inputsSize() == 4:
        return _split_out
    return _multiply_with_ours if node.kind() == "aten::_sparse_mm" else None


def with_repairs(model: Any) -> Any:
    """Gives a repaired copy, or the model itself if it needs none."""
    if not isinstance(model, torch.jit.ScriptModule):
        return model
    if not any(map(_repair_for, _nodes(model.inlined_graph))):
        return model
    frozen = torch._C._freeze_module(model._c, preserveParameters=True)
    graph = frozen._get_method("forward").graph
    for node in _nodes(graph):
        repair = _repair_for(node)
        if repair:
            repair(graph, node)
    torch._C._jit_pass_dce(graph)
    return torch.jit._recursive.wrap_cpp_module(frozen)
