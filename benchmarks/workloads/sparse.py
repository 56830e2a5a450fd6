"""Sparse matrices."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, Callable

import scipy.sparse
import torch
import torch_scatter
import torch_sparse
from torch import Tensor

from opwheel import ops

from .inputs import Graph, even_graph
from .workload import Backward, Workload, with_backward

Product = Callable[[Tensor], Tensor]


def _as_upstream(graph: Graph) -> Any:
    sizes = graph.nodes, graph.nodes
    return torch_sparse.SparseTensor(
        graph.row, graph.rowptr, graph.col, graph.value, sizes, is_sorted=True
    )


def products_with(graph: Graph, reduce: str) -> tuple[Product, dict[str, Product]]:
    """Ours and the peers'. torch_sparse keeps the transposed matrix between calls."""
    torch_name = {"min": "amin", "max": "amax"}.get(reduce, reduce)
    csr = graph.as_csr()
    peers: dict[str, Product] = {
        "torch_sparse": partial(_as_upstream(graph).matmul, reduce=reduce),
        "torch.sparse.mm(reduce)": lambda dense: torch.sparse.mm(csr, dense, torch_name),
    }
    if reduce == "sum" and csr.dtype == torch.float32:
        peers["torch.sparse.mm"] = partial(torch.sparse.mm, csr)
    if reduce == "sum":
        bags: dict[str, Any] = {"offsets": graph.rowptr, "include_last_offset": True, "mode": "sum"}
        peers["embedding_bag"] = partial(
            torch.nn.functional.embedding_bag, graph.col, per_sample_weights=graph.value, **bags
        )
    return partial(ops.spmm, graph.rowptr, graph.col, graph.value, reduce=reduce), peers


def structure() -> Iterator[Workload]:
    graph, upstream = even_graph(170_000, 1_200_000), torch.ops.torch_sparse
    nodes, row, rowptr, col = graph.nodes, graph.row, graph.rowptr, graph.col
    yield Workload(
        "ind2ptr, 170,000 nodes, 1.2 M edges",
        partial(ops.ind2ptr, row, nodes),
        {
            "torch_sparse": partial(upstream.ind2ptr, row, nodes),
            "torch COO to CSR": partial(torch._convert_indices_from_coo_to_csr, row, nodes),
        },
    )
    yield Workload(
        "ptr2ind, same graph",
        partial(ops.ptr2ind, rowptr, len(col)),
        {
            "torch_sparse": partial(upstream.ptr2ind, rowptr, len(col)),
            "repeat_interleave": lambda: torch.repeat_interleave(rowptr.diff()),
        },
    )
    yield Workload(
        "non_diag_mask, same graph",
        partial(ops.non_diag_mask, row, col, nodes, nodes, 0),
        {"torch_sparse": partial(upstream.non_diag_mask, row, col, nodes, nodes, 0)},
    )


def spmm() -> Iterator[Workload]:
    graph = even_graph(170_000, 1_200_000)
    dense = torch.randn(graph.nodes, 128)
    for reduce in "sum", "mean", "min", "max":
        name = f"spmm {reduce}, 170,000 nodes, 1.2 M edges, 128 features"
        goals = (2, 2.5) if reduce == "sum" else (None, None)
        rows = with_backward(name, *products_with(graph, reduce), dense, goals=goals)
        for row in islice(rows, 2 if reduce in ("sum", "max") else 1):
            yield replace(row, is_memory_bound=True)
    matrix = _as_upstream(graph)
    yield Workload(
        "spmm sum, same: backward to the values",
        Backward(partial(ops.spmm, graph.rowptr, graph.col, dense=dense), graph.value),
        {
            "torch_sparse": Backward(
                lambda value: matrix.set_value(value, "coo").matmul(dense), graph.value
            )
        },
        tolerance=1e-4,
        is_memory_bound=True,
    )
    products = products_with(even_graph(20_000, 400_000), "sum")
    for width in 64, 16:
        name = f"spmm sum, 20,000 nodes, 400,000 edges, {width} features"
        yield next(with_backward(name, *products, torch.randn(20_000, width), goals=(1.2, None)))


def random_entries(count: int, *shape: int) -> Tensor:
    """Sorted, and without repeats."""
    return torch.stack([torch.randint(size, (count,)) for size in shape]).unique(dim=1)


def spspmm() -> Iterator[Workload]:
    nodes = 50_000
    row, col = random_entries(400_000, nodes, nodes)
    matrix = ops.ind2ptr(row, nodes), col.contiguous(), torch.rand(len(col)) + 0.5
    coo = torch.sparse_coo_tensor(torch.stack([row, col]), matrix[2], (nodes, nodes)).coalesce()
    csr = scipy.sparse.csr_array(tuple(each.numpy() for each in matrix[::-1]), (nodes, nodes))

    def with_scipy() -> Tensor:
        product = csr @ csr
        product.sort_indices()
        return torch.from_numpy(product.data)

    yield Workload(
        "spspmm_sum, the square of 50,000 nodes with 400,000 edges",
        partial(ops.spspmm_sum, *matrix, *matrix, nodes),
        {"torch.sparse.mm": lambda: torch.sparse.mm(coo, coo).values(), "SciPy": with_scipy},
        essence=lambda result: result if isinstance(result, Tensor) else result[2],
    )


def generalized() -> Iterator[Workload]:
    """torchdrug does not build on this torch, so the peer is what its users fall back on."""
    nodes, relations = 15_000, 400
    indices = random_entries(500_000, nodes, nodes, relations)
    values, shape = torch.rand(indices.size(1)), [nodes, nodes, relations]
    row, col, layer = indices.contiguous()
    relation, input = torch.randn(relations, 64), torch.randn(nodes, 64)
    sparse = ops.sparse_coo_tensor(indices, values, shape).coalesce()
    flat = torch.sparse.sum(sparse, 2)

    def gathered(reduce: str, relation: Tensor, input: Tensor) -> Tensor:
        messages = values[:, None] * (relation.index_select(0, layer) * input.index_select(0, col))
        return torch_scatter.scatter(messages, row, 0, None, nodes, reduce)

    for reduce in "add", "max":
        yield from with_backward(
            f"generalized_rspmm {reduce}, 15,000 nodes, 500,000 edges, 64 features",
            partial(ops.generalized_rspmm, sparse, sum=reduce),
            {"gather and torch_scatter": partial(gathered, reduce)},
            relation,
            input,
            tolerance=1e-4,
        )
    yield from with_backward(
        "generalized_spmm add, same graph",
        partial(ops.generalized_spmm, flat),
        {"torch.sparse.mm": partial(torch.sparse.mm, flat.to_sparse_csr())},
        input,
    )
    create = partial(torch.sparse_coo_tensor, indices, values, shape)
    for checks, state in (True, "on"), (False, "off"):
        yield Workload(
            f"sparse_coo_tensor, same entries, torch's check {state}",
            partial(ops.sparse_coo_tensor, indices, values, shape),
            {"torch": partial(create, check_invariants=checks)},
        )
