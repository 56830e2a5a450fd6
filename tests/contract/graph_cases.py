"""The random ops. tests/csrc/ops/test_random.py checks their distributions."""

import math

import torch

from contract.case import Case, also_in_pyg, ints, nothing, pointers, values, without
from support import growing_inputs as grown


def random_graph(nodes, edges):
    """It may have loops, repeated edges and nodes without any."""
    ends = torch.randint(max(nodes, 1), (2, edges))
    row, col = torch.cat([ends, ends.flip(0)], 1)
    rowptr = pointers(row.bincount(minlength=nodes))
    return dict(
        rowptr=rowptr, col=col[row.sort(stable=True).indices], seed=torch.randint(2**62, ())
    )


def check_matching(cluster, rowptr, col, weight, seed):
    """Some order of the nodes must explain the pairs: all can be replayed, one after another."""
    clusters, starts, targets = cluster.tolist(), rowptr.tolist(), col.tolist()
    weights = None if weight is None else weight.double().tolist()
    assert len(clusters) == len(starts) - 1
    free = set(range(len(clusters)))

    def choice(node):
        edges = [e for e in range(*starts[node : node + 2]) if targets[e] in free - {node}]
        if weights is not None:
            edges = sorted((e for e in edges if weights[e] >= 0), key=lambda e: (-weights[e], -e))
        return {node, *[targets[edge] for edge in edges[:1]]}

    def members(node):
        return {other for other, number in enumerate(clusters) if number == clusters[node]}

    while free:
        explained = [node for node in free if choice(node) == members(node)]
        assert explained
        assert clusters[explained[0]] == min(members(explained[0]))
        free -= members(explained[0])


def graclus_samples(dtype):
    for nodes, edges in (4, 3), (40, 60), (25, 200), (5, 0), (0, 0):
        yield dict(random_graph(nodes, edges), weight=values(dtype, 2 * edges))
        yield dict(random_graph(nodes, edges), weight=None)


def extreme_weights():
    """In a ring of four, each node's first edge is the heavier, and leads to its partner."""
    graph = dict(rowptr=ints(0, 2, 4, 6, 8), col=ints(1, 3, 0, 2, 3, 1, 2, 0), seed=torch.tensor(0))
    pairs = [ints(2**63 - 1, 2**63 - 2), ints(2**53 + 1, 2**53), torch.tensor([1e-45, -0.0])]
    for pair in *pairs, torch.tensor([math.inf, 1e308], dtype=torch.float64):
        yield dict(graph, weight=pair.repeat(4)), ([0, 0, 2, 2],)


def check_walks(nodes, edges, rowptr, col, start, walk_length, **_):
    assert nodes.shape == (len(start), walk_length + 1)
    assert torch.equal(nodes[:, 0], start)
    here, following = nodes[:, :-1], nodes[:, 1:]
    moves = edges >= 0
    assert torch.equal(moves, rowptr[here] < rowptr[here + 1])
    assert ((rowptr[here] <= edges) & (edges < rowptr[here + 1]))[moves].all()
    assert torch.equal(following[moves], col[edges[moves]])
    assert torch.equal(following[~moves], here[~moves])
    assert (edges[~moves] == -1).all()


def walks(nodes, edges, count, walk_length, p=1.0, q=1.0):
    start = torch.randint(max(nodes, 1), (count,))
    return dict(random_graph(nodes, edges), start=start, walk_length=walk_length, p=p, q=q)


def walk_samples(dtype):
    yield walks(4, 3, 2, 3)
    for p, q in (1.0, 1.0), (0.25, 4.0), (3.0, 0.5), (1e-300, 1e300), (math.inf, math.inf):
        yield walks(40, 50, 70, 9, p, q)
    yield from (walks(4, 0, 3, 2), walks(4, 3, 0, 2), walks(4, 3, 2, 0), walks(0, 0, 0, 2))


def extreme_biases():
    """From node 1, a walk can go back to 0 or on to 2."""
    graph = dict(rowptr=ints(0, 1, 3, 3), col=ints(1, 0, 2), seed=torch.tensor(0))
    sample = dict(graph, start=ints(0, 0, 0), walk_length=2)
    yield dict(sample, p=1e-300, q=1e300), ([[0, 1, 0]] * 3, [[0, 1]] * 3)
    yield dict(sample, p=1e300, q=1e-300), ([[0, 1, 2]] * 3, [[0, 2]] * 3)


def bad_graph():
    yield dict(col=ints(0, 1, 2, 3, 4, 0)), "col holds 4 at position 4, but the count of nodes is 4"
    yield dict(col=ints(0, 1, 2, 3, -1, 0)), "col must not be negative, but holds -1 at position 4"
    yield dict(rowptr=ints(0, 3, 2, 4, 6)), "rowptr must be sorted, but falls from 3 to 2"
    yield dict(rowptr=ints(0, 1, 2, 4, 7)), "rowptr holds 7 at position 4, but the size of col is 6"
    yield dict(rowptr=ints()), "rowptr must not be empty"
    yield dict(seed=torch.tensor(0.5)), "seed must be int64, but is float32"


def walk_calls(n):
    yield *grown.edges(n), torch.arange(n + 1), 4
    yield grown.index(n), grown.columns(n), torch.arange(n), 4, 0.5, 2.0, False, n, True


def without_even_biases(name, sample):
    """torch_sparse's walks have no others."""
    is_even = name.startswith("torch_sparse") and sample["p"] == sample["q"] == 1
    return without(sample, "p", "q") if is_even else sample


def cases():
    yield Case(
        "graclus",
        None,
        graclus_samples,
        lambda: dict(random_graph(20_000, 50_000), weight=torch.rand(100_000)),
        lambda: [*bad_graph(), (dict(weight=torch.zeros(5)), r"weight must have shape \[6\]")],
        data=None,
        indices=("rowptr", "col"),
        check=check_matching,
        long=nothing,
        extreme=extreme_weights,
        growing=lambda n: [grown.graph(n)],
        upstream=dict.fromkeys(
            ["torch_cluster::graclus", "pyg::graclus_cluster"], "rowptr col weight"
        ),
        calls=dict(
            graclus_cluster=lambda n: [grown.edges(n), (*grown.edges(n), torch.rand(2 * n), n)]
        ),
    )
    yield Case(
        "random_walk",
        None,
        walk_samples,
        lambda: walks(2000, 9000, 3000, 20, 0.5, 2.0),
        lambda: [
            *bad_graph(),
            (dict(start=ints(0, 4)), "start holds 4 at position 1, but the count of nodes is 4"),
            (dict(walk_length=-1), "walk_length must not be negative, but is -1"),
            (dict(p=0.0), "p must be positive, but is 0"),
            (dict(q=math.nan), "q must be positive, but is nan"),
        ],
        dtypes=(torch.int64,),
        data=None,
        indices=("rowptr", "col", "start"),
        check=check_walks,
        long=nothing,
        extreme=extreme_biases,
        growing=lambda n: [
            dict(grown.graph(n), start=grown.index(n), walk_length=4, p=p, q=1 / p)
            for p in (0.5, 1.0)
        ],
        upstream={
            **also_in_pyg("torch_cluster::random_walk", "rowptr col start walk_length p q"),
            "torch_sparse::random_walk": "rowptr col start walk_length",
        },
        for_upstream=without_even_biases,
        calls=dict(random_walk=walk_calls),
    )
