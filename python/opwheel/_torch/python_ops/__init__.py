"""Upstream names that only Python has: those that take dicts, and METIS's."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Callable

import torch

from ..._base.libtorch import imported_torch
from ..._base.op_table import namespace_of
from ..table import defaults_of, find_overload, fragment, is_defined
from ..untraced import untraced
from . import hetero, metis

_TENSORS, _COUNTS = "Dict(str, Tensor)", "Dict(str, int[])"
_TYPES = "str[] node_types, (str, str, str)[] edge_types"
_CSC = f"{_TENSORS} colptr_dict, {_TENSORS} row_dict, {_TENSORS} seed_dict"
_SAMPLE = f"({_TENSORS}, {_TENSORS}, {_TENSORS}, {_TENSORS})"
_MATRIX = "Tensor rowptr, Tensor col, Tensor? value"

KERNELS: dict[str, Callable[..., Any]] = {
    (
        f"pyg::hetero_neighbor_sample({_TYPES}, {_TENSORS} rowptr_dict, {_TENSORS} col_dict, "
        f"{_TENSORS} seed_dict, {_COUNTS} num_neighbors_dict, {_TENSORS}? node_time_dict=None, "
        f"{_TENSORS}? edge_time_dict=None, {_TENSORS}? seed_time_dict=None, "
        f"{_TENSORS}? edge_weight_dict=None, bool csc=False, bool replace=False, "
        'bool directed=True, bool disjoint=False, str temporal_strategy="uniform", '
        f"bool return_edge_id=True) -> ({_TENSORS}, {_TENSORS}, {_TENSORS}, {_TENSORS}?, "
        f"{_COUNTS}, {_COUNTS})"
    ): hetero.sample_as_pyg,
    (
        f"torch_sparse::hetero_neighbor_sample({_TYPES}, {_CSC}, {_COUNTS} num_neighbors_dict, "
        f"int num_hops, bool replace, bool directed) -> {_SAMPLE}"
    ): hetero.sample_as_torch_sparse,
    (
        f"torch_sparse::hetero_temporal_neighbor_sample({_TYPES}, {_CSC}, "
        f"{_COUNTS} num_neighbors_dict, {_TENSORS} node_time_dict, int num_hops, bool replace, "
        f"bool directed) -> {_SAMPLE}"
    ): hetero.sample_in_time_as_torch_sparse,
    (
        f"torch_sparse::hgt_sample({_CSC}, {_COUNTS} num_samples_dict, int num_hops) -> {_SAMPLE}"
    ): hetero.sample_by_budget,
    (
        "pyg::metis(Tensor rowptr, Tensor col, int num_partitions, Tensor? node_weight=None, "
        "Tensor? edge_weight=None, bool recursive=False) -> Tensor"
    ): metis.partition,
    f"torch_sparse::partition({_MATRIX}, int num_parts, bool recursive) -> Tensor": (
        metis.partition_by_edges
    ),
    (
        f"torch_sparse::partition2({_MATRIX}, Tensor? node_weight, int num_parts, "
        "bool recursive) -> Tensor"
    ): metis.partition_by_edges_and_nodes,
    (
        f"torch_sparse::mt_partition({_MATRIX}, Tensor? node_weight, int num_parts, "
        "bool recursive, int num_workers) -> Tensor"
    ): metis.partition_by_edges_and_nodes,
}


def name_of(schema: str) -> str:
    return schema.partition("(")[0]


@functools.cache
def _fragment(namespace: str) -> Any:
    """Before torch 2.1, torch.library has no fragments of its own."""
    return torch._C._dispatch_library("FRAGMENT", namespace, "")


def _define(schema: str, function: Callable[..., Any]) -> None:
    name = name_of(schema)
    library = _fragment(namespace_of(name))
    # So TorchScript merges no two draws.
    library.define(schema.partition("::")[2], "CONSERVATIVE")
    defaults = defaults_of(find_overload(name))

    @untraced
    def kernel(*given: Any) -> Any:
        return function(*given, *defaults[len(given) :])

    fragment(namespace_of(name), "IMPL").impl(
        name.partition("::")[2], kernel, "CompositeImplicitAutograd"
    )


def supports_python_ops() -> bool:
    return imported_torch().minor >= (1, 12)


def define_python_ops(namespaces: Sequence[str]) -> None:
    """Those that are still free."""
    for schema, function in KERNELS.items() if supports_python_ops() else ():
        if namespace_of(schema) in namespaces and not is_defined(name_of(schema)):
            _define(schema, function)
