"""The samplers and the subgraphs."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from .shapes import check_rank, fake, indices, size_from_values


def _vectors(like: Tensor, count: int) -> list[Tensor]:
    """That many, of one size that depends on values."""
    size = size_from_values()
    return [indices(like, [size]) for _ in range(count)]


def _nodes(like: Tensor, disjoint: bool = False) -> Tensor:
    return indices(like, [size_from_values(), *[2] * disjoint])


def _pointers(name: str, rows: Tensor) -> Tensor:
    check_rank(name, rows, 1)
    return indices(rows, [rows.size(0) + 1])


def _counts(count: int) -> list[Any]:
    return [size_from_values() for _ in range(count)]


def _edges_by_relation(rowptr: list[Tensor]) -> list[list[Tensor]]:
    triples = [_vectors(each, 3) for each in rowptr]
    return [[each[i] for each in triples] for i in range(3)]


@fake("neighbor_sample")
def neighbor_sample(rowptr: Tensor, col: Tensor, seed: Tensor, hops: list[int], *rest: Any) -> Any:
    directed, disjoint, _, return_edge_id, _ = rest[-5:]
    row, col, edge = _vectors(rowptr, 3)
    per_hop = _counts(len(hops) + 1), _counts(len(hops) * directed)
    return row, col, _nodes(rowptr, disjoint), edge if return_edge_id else None, *per_hop


@fake("_neighbor_sample_csc")
def neighbor_sample_csc(colptr: Tensor, *_: object) -> Any:
    return _nodes(colptr), *_vectors(colptr, 3)


@fake("hetero_neighbor_sample")
def hetero_neighbor_sample(*arguments: Any) -> Any:
    rowptr, _, seed, counts = arguments[2:6]
    directed, disjoint, _, return_edge_id, _ = arguments[-5:]
    rows, cols, edges = _edges_by_relation(rowptr)
    hops = len(counts) // max(len(rowptr), 1)
    per_hop = _counts(len(seed) * (hops + 1)), _counts(len(counts) * directed)
    return (
        rows,
        cols,
        [_nodes(x, disjoint) for x in seed],
        edges if return_edge_id else [],
        *per_hop,
    )


@fake("hgt_sample")
def hgt_sample(*arguments: Any) -> Any:
    colptr, _, seed = arguments[2:5]
    return [_nodes(each) for each in seed], *_edges_by_relation(colptr)


@fake("sample_adj")
def sample_adj(rowptr: Tensor, col: Tensor, idx: Tensor, *_: object) -> Any:
    col, edge = _vectors(rowptr, 2)
    return _pointers("idx", idx), col, _nodes(rowptr), edge


@fake("ego_k_hop_sample_adj")
def ego_k_hop_sample_adj(rowptr: Tensor, col: Tensor, idx: Tensor, *_: object) -> Any:
    (col, edge), node = _vectors(rowptr, 2), _nodes(rowptr)
    return _pointers("node", node), col, node, edge, _pointers("idx", idx), indices(idx, idx.shape)


@fake("edge_sample")
def edge_sample(start: Tensor, *_: object) -> Tensor:
    return _nodes(start)


@fake("subgraph")
def subgraph(rowptr: Tensor, col: Tensor, nodes: Tensor, return_edge_id: bool) -> Any:
    col, edge = _vectors(rowptr, 2)
    return _pointers("nodes", nodes), col, edge if return_edge_id else None


@fake("saint_subgraph")
def saint_subgraph(idx: Tensor, *_: object) -> Any:
    return tuple(_vectors(idx, 3))


@fake("relabel")
def relabel(col: Tensor, idx: Tensor) -> Any:
    return indices(col, col.shape), _nodes(col)


@fake("relabel_one_hop")
def relabel_one_hop(
    rowptr: Tensor, col: Tensor, value: Tensor | None, idx: Tensor, bipartite: bool
) -> Any:
    (col,), node = _vectors(rowptr, 1), _nodes(rowptr)
    value = None if value is None else value.new_empty(col.shape)
    return _pointers("idx", idx if bipartite else node), col, value, node


@fake("_relabel_one_hop_backward")
def relabel_one_hop_backward(out_grad: Tensor, rowptr: Tensor, col: Tensor, idx: Tensor) -> Tensor:
    return out_grad.new_empty(col.shape)
