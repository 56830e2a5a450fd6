"""The samplers draw from the right distributions, follow torch's generator, and read little."""

import collections
import itertools
import math
import mmap

import pytest
import torch
from torch import Tensor, tensor
from torch.utils.data import DataLoader

from contract.case import as_tuple
from contract.sampling_cases import skewed_graph
from opwheel import ops
from support import devices
from support.torchscript import script

DRAWS = 20_000


def assert_distributed(outcomes, probabilities):
    """By Pearson's statistic, with a bound that chance passes once in a million."""
    counts, total = collections.Counter(outcomes), len(outcomes)
    assert set(counts) <= {outcome for outcome, p in probabilities.items() if p > 0}
    expected = {outcome: total * p for outcome, p in probabilities.items() if p > 0}
    assert sum(expected.values()) == pytest.approx(total)
    statistic = sum((counts[outcome] - mean) ** 2 / mean for outcome, mean in expected.items())
    freedom, log_odds = len(expected) - 1, math.log(1e6)
    assert statistic <= freedom + 2 * math.sqrt(freedom * log_odds) + 2 * log_odds


def evenly(outcomes):
    outcomes = list(outcomes)
    return dict.fromkeys(outcomes, 1 / len(outcomes))


def one_after_another(weights, count):
    """The probability of each set, if each draw is among those that are left."""
    found = collections.Counter()
    for order in itertools.permutations(range(len(weights)), count):
        left = [[w for i, w in enumerate(weights) if i not in order[:k]] for k in range(count)]
        steps = (weights[i] / sum(x) if sum(x) else 1 / len(x) for i, x in zip(order, left))
        found[frozenset(order)] += math.prod(steps)
    return found


def star(degree):
    """Edge i of node 0 leads to node i + 1."""
    return tensor([0] + [degree] * (degree + 1)), torch.arange(degree) + 1


def draws_of(degree, count, draws=DRAWS, **options):
    seed = torch.zeros(draws, dtype=torch.int64)
    edges = ops.neighbor_sample(*star(degree), seed, [count], disjoint=True, **options)[3]
    return edges.view(draws, count).tolist()


@pytest.mark.parametrize("degree, count", [(2, 1), (6, 3), (7, 6), (64, 1), (66, 2), (66, 65)])
def test_every_set_of_edges_is_equally_likely(degree, count):
    sets = map(frozenset, itertools.combinations(range(degree), count))
    assert_distributed(list(map(frozenset, draws_of(degree, count))), evenly(sets))


@pytest.mark.parametrize("degree, count", [(64, 30), (100, 30), (100, 40), (3000, 1000)])
def test_any_edges_of_a_large_sample_are_drawn_independently_of_their_place(degree, count):
    watched = 0, 1, degree // 2, degree - 1
    sets = list(map(set, draws_of(degree, count, 2000)))
    assert {len(each) for each in sets} == {count}
    patterns = {
        bits: math.comb(degree - 4, count - sum(bits)) / math.comb(degree, count)
        for bits in itertools.product([False, True], repeat=4)
    }
    assert_distributed([tuple(edge in each for edge in watched) for each in sets], patterns)


def test_draws_with_replacement_are_independent():
    triples = itertools.product(range(3), repeat=4)
    assert_distributed(list(map(tuple, draws_of(3, 4, replace=True))), evenly(triples))


@pytest.mark.parametrize(
    "weights", [[1, 2, 3, 4, 10], [1000, 1, 2, 3, 0], [0, 5, 0, 0, 1], [0] * 5], ids=str
)
@pytest.mark.parametrize("count, scale", [(1, 1), (3, 1), (3, 1e305), (2, 1e-320)])
def test_weights_without_replacement(weights, count, scale):
    drawn = draws_of(5, count, edge_weight=tensor(weights, dtype=torch.float64) * scale)
    # Too rare for the statistic.
    likely = {x: p for x, p in one_after_another(weights, count).items() if p == 0 or p > 1e-3}
    outcomes = [each for each in map(frozenset, drawn) if each in likely]
    assert len(outcomes) > 0.99 * DRAWS
    assert_distributed(outcomes, {x: p / sum(likely.values()) for x, p in likely.items()})


def test_weights_with_replacement():
    weights = [0.0, 1, 0, 2, 5, 0]
    drawn = draws_of(6, 2, edge_weight=tensor(weights), replace=True)
    pairs = {(a, b): weights[a] * weights[b] / 64 for a in range(6) for b in range(6)}
    assert_distributed(list(map(tuple, drawn)), pairs)


@pytest.mark.parametrize("degree", [8, 100])
@pytest.mark.parametrize("kind", ["node_time", "edge_time"])
def test_times(degree, kind):
    def sets(time, strategy):
        time = torch.cat([tensor([0]), time]) if kind == "node_time" else time
        options = {kind: time, "seed_time": torch.full((DRAWS,), 1), "temporal_strategy": strategy}
        return list(map(frozenset, draws_of(degree, 2, **options)))

    rising = torch.arange(degree).div(2, rounding_mode="floor")
    early = list(itertools.combinations(range(4), 2))
    assert_distributed(sets(rising, "uniform"), evenly(map(frozenset, early)))
    assert set(sets(rising, "last")) == {frozenset([2, 3])}
    flipped = (frozenset(degree - 1 - edge for edge in pair) for pair in early)
    assert_distributed(sets(rising.flip(0), "unsorted"), evenly(flipped))


def test_a_long_row_that_only_looks_sorted_lets_no_later_edge_in():
    time = torch.arange(1000).index_fill(0, tensor([3]), 10**6)
    with pytest.raises(RuntimeError, match="the edges of node 0 are not sorted by edge_time"):
        draws_of(1000, 500, 50, edge_time=time, seed_time=torch.full((50,), 900))


def test_two_hops_and_two_relations_draw_independently():
    """Nodes 0 and 1 each have two edges to the other."""
    rowptr, col, seed = (
        tensor([0, 2, 4]),
        tensor([1, 1, 0, 0]),
        torch.zeros(DRAWS, dtype=torch.int64),
    )
    kinds = ("a", "x", "a"), ("a", "y", "a")
    graph = [dict.fromkeys(kinds, each) for each in (rowptr, col)]
    edges = ops.hetero_neighbor_sample(
        *graph, {"a": seed}, dict.fromkeys(kinds, (1, 1)), disjoint=True
    )[3]
    bits = torch.cat([each.view(2, DRAWS) % 2 for each in edges.values()]).T.tolist()
    assert_distributed(list(map(tuple, bits)), evenly(itertools.product([0, 1], repeat=4)))


def test_the_other_samplers_are_uniform_too():
    (rowptr, col), idx = star(5), torch.zeros(DRAWS, dtype=torch.int64)
    pairs = evenly(map(frozenset, itertools.combinations(range(5), 2)))
    for edges in (
        ops.sample_adj(rowptr, col, idx, 2)[3],
        ops.ego_k_hop_sample_adj(rowptr, col, idx, 1, 2)[3],
        ops.edge_sample(idx, rowptr, 2),
        ops.edge_sample(idx, rowptr, factor=0.3),
        torch.ops.torch_sparse.neighbor_sample(rowptr, col, idx, [2], False, True)[3],
    ):
        assert_distributed(list(map(frozenset, edges.view(DRAWS, 2).tolist())), pairs)


def test_hgt_draws_by_the_squares_of_the_budgets():
    """Node 0 gives 2, 3 and 4 a third each, and node 1 gives 2 and 5 a half."""
    graph = [0], [0], [tensor([0, 3, 5, 5, 5, 5, 5])], [tensor([2, 3, 4, 2, 5])], [tensor([0, 1])]
    drawn = [torch.ops.opwheel.hgt_sample(*graph, [2], tensor(i))[0][0] for i in range(2000)]
    outcomes = [frozenset(each) for each in (torch.stack(drawn)[:, 2:] - 2).tolist()]
    assert_distributed(outcomes, one_after_another([25, 4, 4, 9], 2))


def sampling_calls(rowptr, col, nodes):
    """Each gives tensors alone."""
    by_name, lists = torch.ops.torch_sparse, ([0], [0], [rowptr], [col], [nodes])
    return {
        "neighbor_sample": lambda: ops.neighbor_sample(rowptr, col, nodes, [3, 2])[:4],
        "pyg": lambda: torch.ops.pyg.neighbor_sample(rowptr, col, nodes, [3, 2])[:4],
        "torch_sparse": lambda: by_name.neighbor_sample(rowptr, col, nodes, [3], True, False),
        "sample_adj": lambda: ops.sample_adj(rowptr, col, nodes, 3),
        "ego": lambda: ops.ego_k_hop_sample_adj(rowptr, col, nodes, 2, 3),
        "edge_sample": lambda: ops.edge_sample(nodes, rowptr, 3),
        "hgt": lambda: torch.ops.opwheel.hgt_sample(*lists, [9, 9], torch.randint(2**62, ())),
    }


GRAPH = dict(rowptr=torch.arange(201) * 10, col=torch.arange(2000) * 37 % 199)
CALLS = sampling_calls(**GRAPH, nodes=torch.arange(20))


def drawn_by(name):
    return str([each.tolist() for each in as_tuple(CALLS[name]())])


@pytest.mark.parametrize("name", CALLS)
def test_follows_manual_seed(name):
    draws = []
    for seed in 1, 1, 2:
        torch.manual_seed(seed)
        draws += [drawn_by(name), drawn_by(name)]
    assert draws[:2] == draws[2:4]
    assert len(set(draws)) == 4


@pytest.mark.only_on("linux")
@pytest.mark.beyond_emulation
def test_workers_and_epochs_draw_differently_and_repeatably():
    loader = DataLoader(
        ["pyg"] * 4, None, num_workers=2, collate_fn=drawn_by, multiprocessing_context="fork"
    )
    runs = []
    for _ in range(2):
        torch.manual_seed(3)
        runs.append([*loader, *loader])
    assert runs[0] == runs[1]
    assert len(set(runs[0])) == 8


def twice(rowptr: Tensor, col: Tensor, seed: Tensor):
    first = torch.ops.pyg.neighbor_sample(rowptr, col, seed, [3])
    second = torch.ops.pyg.neighbor_sample(rowptr, col, seed, [3])
    return first[3], second[3], first[5]


def test_torchscript_keeps_two_draws_apart():
    scripted = script(twice)
    for _ in range(4):
        first, second, edges_per_hop = scripted(*GRAPH.values(), torch.arange(20))
        assert not torch.equal(first, second)
        assert edges_per_hop == [60]


@pytest.mark.only_on("linux")
@pytest.mark.parametrize("dtype", [torch.int64, torch.int32])
def test_a_mapped_graph_of_terabytes(dtype, tmp_path):
    """The file has holes but for a small graph at its start. No scan or copy of it would end."""
    size, small = 2**40, skewed_graph(50, 400)
    with (tmp_path / "graph").open("w+b") as file:
        file.truncate(size)
        rowptr, col, weight, time = torch.frombuffer(
            mmap.mmap(file.fileno(), size), dtype=dtype
        ).chunk(4)
    # With a stride, which must not cost a copy either.
    col, weight, time = col[::2], weight[::2], time[::2]
    rowptr[:51], col[:400], nodes = small["rowptr"], small["col"], torch.arange(20)
    attributes = dict(edge_weight=weight, edge_time=time, seed_time=nodes, disjoint=True)

    def results(rowptr, col):
        torch.manual_seed(0)
        own = {name: x[: len(col)] if torch.is_tensor(x) else x for name, x in attributes.items()}
        return [
            *(call() for call in sampling_calls(rowptr, col, nodes).values()),
            ops.neighbor_sample(rowptr, col, nodes, [2, 2], **own),
            ops.subgraph(rowptr, col, nodes),
            ops.relabel_one_hop(rowptr, col, own["edge_weight"], nodes, False),
        ]

    torch.testing.assert_close(results(rowptr, col), results(*small.values()), rtol=0, atol=0)
    with devices.on_cpu():
        walks = torch.ops.pyg.random_walk(rowptr, rowptr, nodes[:1], 1, 1.0, 1.0)
    assert walks.tolist()[0][1] in rowptr[: rowptr[1]].tolist()


def test_a_hub_costs_only_what_is_drawn_of_it():
    rowptr, col, seed = tensor([0, 2**44]), tensor(0).expand(2**44), tensor([0])
    edges = ops.neighbor_sample(rowptr, col, seed, [1000])[3]
    assert len(edges.unique()) == 1000
    assert edges.max() > 2**43
    latest = ops.neighbor_sample(
        rowptr, col, seed, [2], node_time=seed, disjoint=True, temporal_strategy="last"
    )
    assert latest[3].tolist() == [2**44 - 2, 2**44 - 1]


def test_seeds_times_and_weights_may_be_columns():
    given = dict(seed=tensor([0, 0]), node_time=torch.arange(7), seed_time=tensor([3, 5]))
    given.update(edge_weight=torch.rand(6))
    results = []
    for each in given, {name: torch.stack([x, x], 1)[:, 1:] for name, x in given.items()}:
        torch.manual_seed(0)
        results.append(ops.neighbor_sample(*star(6), num_neighbors=[2], disjoint=True, **each))
    torch.testing.assert_close(*results)


def test_a_repeated_seed_keeps_the_later_nodes_in_their_places():
    row, col, node, *_ = ops.neighbor_sample(*star(2), tensor([0, 0]), [-1])
    assert (row.tolist(), node[col].tolist()) == ([0, 0, 1, 1], [1, 2, 1, 2])


def test_ids_that_outgrow_a_table_and_then_fit_it_again():
    """A path of 4,000 nodes that starts with a leap."""
    order = torch.cat([tensor([0, 1, 3999]), torch.arange(2, 3999)])
    col = torch.empty(4000, dtype=torch.int64).index_copy_(0, order, order.roll(-1))
    row, col, node, *_ = ops.neighbor_sample(torch.arange(4001), col, tensor([0]), [1] * 4001)
    assert torch.equal(node, order)
    assert torch.equal(col, (row + 1) % 4000)
