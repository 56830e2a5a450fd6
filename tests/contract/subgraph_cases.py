"""Parts of a graph that given nodes decide."""

import torch

from contract.case import FLOATS, Case, gradient_of, ints, nothing, pointers, values, without
from contract.sample_checks import Relation, edges_within, places_of
from contract.sampling_cases import SMALL, bad_graph, skewed_graph, some_nodes
from support import growing_inputs as grown


def saint_subgraph(idx, rowptr, col):
    pairs = [(0, node) for node in idx.tolist()]
    found = edges_within(Relation(rowptr.tolist(), col.tolist()), pairs, places_of(pairs, True))
    return tuple(ints(*(each[i] for each in found)) for i in range(3))


def subgraph(rowptr, col, nodes, return_edge_id):
    row, col, edge = saint_subgraph(nodes, rowptr, col)
    return (
        pointers(row.bincount(minlength=len(nodes)).tolist()),
        col,
        edge if return_edge_id else None,
    )


def relabel(col, idx):
    nodes = idx.tolist()
    nodes += [node for node in dict.fromkeys(col.tolist()) if node not in nodes]
    return ints(*map(places_of(nodes, last=True).get, col.tolist())), ints(*nodes)


def edges_of_rows(rowptr, idx):
    rows = [Relation(rowptr.tolist(), []).edges_of(node) for node in idx.tolist()]
    return list(map(len, rows)), ints(*(edge for row in rows for edge in row))


def relabel_one_hop(rowptr, col, value, idx, bipartite):
    sizes, edges = edges_of_rows(rowptr, idx)
    places, nodes = relabel(col[edges], idx)
    sizes += [] if bipartite else [0] * (len(nodes) - len(idx))
    return pointers(sizes), places, None if value is None else value[edges], nodes


def relabel_one_hop_backward(out_grad, rowptr, col, idx):
    edges = edges_of_rows(rowptr, idx)[1]
    return gradient_of(lambda value: value[edges], out_grad.new_zeros(col.shape), out_grad)


def part(nodes, edges, count):
    return dict(skewed_graph(nodes, edges), idx=some_nodes(nodes, count))


def parts(dtype=None):
    """A table by id serves some, and a hash table others."""
    yield dict(SMALL, idx=ints(3, 0))
    yield from (part(30, 200, 12), part(6, 1500, 5), part(400, 900, 300))
    yield dict(SMALL, col=ints(1, 3, 0, 2**31 - 1, 0, 2**31 - 1), idx=ints(0, 3, 3))
    yield dict(part(3000, 60, 0), idx=ints(2999, 0, 5, 1), col=torch.randint(6, (60,)))
    yield from (part(4, 0, 3), part(4, 6, 0), part(0, 0, 0))


def large_part():
    return part(50_000, 10**6, 20_000)


def growing_part(n):
    return dict(grown.graph(n), idx=grown.columns(n))


def as_subgraph(sample, return_edge_id=True):
    return dict(without(sample, "idx"), nodes=sample["idx"], return_edge_id=return_edge_id)


def with_value(sample, dtype=torch.float32, bipartite=False):
    return dict(sample, value=dtype and values(dtype, len(sample["col"])), bipartite=bipartite)


def one_hop_samples(dtype):
    for sample in parts():
        yield from (with_value(sample, dtype), with_value(sample, dtype, True))


def with_grad(sample, dtype=torch.float32):
    return dict(sample, out_grad=values(dtype, int(sample["rowptr"].diff()[sample["idx"]].sum())))


def one_row_many_times():
    idx = torch.zeros(3 * 10**6, dtype=torch.int64)
    yield dict(rowptr=ints(0, 1), col=ints(0), value=torch.ones(1), idx=idx, bipartite=True)


def huge_ids():
    far = 2**59
    yield dict(col=ints(far + 1, far, 3, far + 1), idx=ints(far)), ([1, 0, 2, 1], [far, far + 1, 3])


def on_cpu(op, reference, samples, large, bad, **more):
    plain = dict(dtypes=(torch.int64,), data=None, long=nothing, extreme=nothing, on_cuda=False)
    return Case(op, reference, samples, large, bad, **{**plain, **more})


def cases():
    indices = "rowptr", "col", "idx", "nodes"
    yield on_cpu(
        "subgraph",
        subgraph,
        lambda dtype: [as_subgraph(x, wanted) for x in parts() for wanted in (True, False)],
        lambda: as_subgraph(large_part()),
        lambda: bad_graph(nodes="nodes"),
        indices=indices,
        growing=lambda n: [as_subgraph(growing_part(n), wanted) for wanted in (True, False)],
        upstream={"pyg::subgraph": "rowptr col nodes return_edge_id"},
    )
    yield on_cpu(
        "saint_subgraph",
        saint_subgraph,
        parts,
        large_part,
        lambda: bad_graph(nodes="idx"),
        indices=indices,
        growing=lambda n: [growing_part(n)],
        upstream={"torch_sparse::saint_subgraph": "idx rowptr row col"},
        for_upstream=lambda name, sample: dict(sample, row=torch.zeros_like(sample["col"])),
        calls=dict(saint_subgraph=lambda n: [dict(growing_part(n), row=grown.index(n))]),
    )
    yield on_cpu(
        "relabel",
        relabel,
        lambda dtype: [without(each, "rowptr") for each in parts()],
        lambda: without(large_part(), "rowptr"),
        lambda: [
            (dict(col=ints(0, -1)), "col must not be negative, but holds -1 at position 1"),
            (dict(idx=ints(0)[None]), r"idx must be 1-dimensional, but has shape \[1, 1\]"),
        ],
        indices=indices,
        extreme=huge_ids,
        growing=lambda n: [without(growing_part(n), "rowptr")],
        upstream={"torch_sparse::relabel": "col idx"},
    )
    yield on_cpu(
        "relabel_one_hop",
        relabel_one_hop,
        one_hop_samples,
        lambda: with_value(large_part()),
        lambda: [
            *bad_graph(nodes="idx"),
            (dict(value=torch.ones(5)), r"value must have shape \[6\]"),
        ],
        dtypes=Case.dtypes,
        data="value",
        result=2,
        differentiable=("value",),
        any_order=False,
        indices=indices,
        long=one_row_many_times,
        growing=lambda n: [with_value(growing_part(n)), with_value(growing_part(n), None, True)],
        upstream={"torch_sparse::relabel_one_hop": "rowptr col value idx bipartite"},
    )
    yield on_cpu(
        "_relabel_one_hop_backward",
        relabel_one_hop_backward,
        lambda dtype: [with_grad(each, dtype) for each in parts()],
        lambda: with_grad(large_part()),
        lambda: [
            *bad_graph(nodes="idx"),
            (dict(out_grad=torch.ones(2)), r"out_grad must .* \[5\]"),
        ],
        dtypes=FLOATS,
        data="out_grad",
        indices=indices,
    )
