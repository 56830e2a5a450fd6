"""The samplers against upstream's, where nothing is left to chance. Needs --oracle."""

import random

import pytest
import torch

from contract import sampling_cases as drawn
from contract.sampling_cases import DEFAULTS, PYG_ORDER
from contract.subgraph_cases import part
from opwheel._torch.python_ops import KERNELS, name_of
from opwheel._torch.table import find_op
from support.processes import UPSTREAM_PACKAGES

from . import oracle

pick, between = random.choice, random.randint
TYPES = "a", "b", "c"
EDGE_TYPES = [
    (TYPES[a], f"r{9 - i}", TYPES[b]) for i, (a, b) in enumerate(zip(drawn.SOURCES, drawn.TARGETS))
]
NAMES = ["__".join(each) for each in EDGE_TYPES]


def flip():
    return pick([False, True])


def distinct(nodes):
    """pyg-lib misplaces what follows a repeated seed."""
    return nodes.unique().flip(0)


def sure_options():
    """Either every edge is taken, or the latest."""
    time = pick([None, "node_time", "edge_time"])
    return dict(
        time=time, temporal_strategy="last", csc=flip(), **{} if time else dict(disjoint=flip())
    )


def pyg_neighbors():
    options = sure_options()
    counts = [
        between(0, 3) if options["time"] else pick([-1, 0, 999]) for _ in range(between(0, 3))
    ]
    sample = drawn.neighbors(40, 120, 6, counts, return_edge_id=flip(), **options)
    if not sample["disjoint"]:
        sample.update(seed=distinct(sample["seed"]), edge_weight=pick([None, torch.rand(120)]))
    return [sample[name] for name in PYG_ORDER.split()]


def by_name(names, tensors):
    return {name: x for name, x in zip(names, tensors) if x.dim()} or None


def pyg_hetero():
    counts = [pick([-1, 0, 999]) for _ in range(8)]
    sample = drawn.typed_neighbors([9, 14, 3], 30, [3, 2, 1], counts, **sure_options())
    # pyg-lib takes a type without rows to end at its highest seed, and writes past that.
    sample["seed"][2] = torch.tensor([2])
    seed = [x if sample["disjoint"] else distinct(x) for x in sample["seed"]]
    graph = [by_name(NAMES, sample[name]) for name in ("rowptr", "col")]
    counts = dict(zip(NAMES, zip(counts[::2], counts[1::2])))
    times = [
        by_name(names, sample[f"{kind}_time"])
        for kind, names in [("node", TYPES), ("edge", NAMES), ("seed", TYPES)]
    ]
    options = [sample[name] for name in list(DEFAULTS)[4:]]
    return [TYPES, EDGE_TYPES, *graph, by_name(TYPES, seed), counts, *times, None, *options]


def typed_by_columns():
    sample = drawn.budget([9, 14, 3], 30, [3, 2, 1], [])
    seed = by_name(TYPES, sample["seed"])
    return by_name(NAMES, sample["colptr"]), by_name(NAMES, sample["row"]), seed


def sparse_hetero(*times):
    colptr, row, seed = typed_by_columns()
    counts = {name: [pick([-1, 0, 999]) for _ in range(3)] for name in NAMES}
    # It numbers the subgraphs of each type from 0, and so merges some.
    seed = dict(a=seed["a"]) if times else seed
    directed = bool(times) or flip()
    return [TYPES, EDGE_TYPES, colptr, row, seed, counts, *times, between(0, 3), False, directed]


def graph_and_nodes():
    return list(part(30, 100, between(1, 12)).values())


def saint():
    rowptr, col, idx = graph_and_nodes()
    return [distinct(idx), rowptr, col, col]


def subgraph():
    rowptr, col, idx = graph_and_nodes()
    return [rowptr, col, distinct(idx), flip()]


def one_hop():
    rowptr, col, idx = graph_and_nodes()
    return [rowptr, col, pick([None, col * 2, col.float()]), idx, flip()]


def simple_rows():
    """Upstream sorts a repeated entry in any order."""
    row, col = (torch.rand(30, 30) < 0.1).nonzero().unbind(1)
    return [torch.searchsorted(row, torch.arange(31)), col, drawn.some_nodes(30, 9), -1, flip()]


CALLS = {
    "pyg::neighbor_sample": pyg_neighbors,
    "pyg::hetero_neighbor_sample": pyg_hetero,
    "pyg::subgraph": subgraph,
    "torch_sparse::neighbor_sample": lambda: [*graph_and_nodes(), [999, -1], False, flip()],
    "torch_sparse::hetero_neighbor_sample": sparse_hetero,
    "torch_sparse::hetero_temporal_neighbor_sample": lambda: sparse_hetero(
        dict(a=torch.randint(9, (9,)), b=torch.randint(9, (14,)), c=torch.randint(9, (3,)))
    ),
    "torch_sparse::sample_adj": simple_rows,
    "torch_sparse::ego_k_hop_sample_adj": lambda: [*graph_and_nodes(), between(0, 2), 999, flip()],
    "torch_sparse::saint_subgraph": saint,
    "torch_sparse::relabel": lambda: graph_and_nodes()[1:],
    "torch_sparse::relabel_one_hop": one_hop,
    "torch_sparse::hgt_sample": lambda: [
        *typed_by_columns()[:2],
        dict(a=torch.tensor([4, 0])),
        dict.fromkeys(TYPES, (99, 99)),
        between(0, 2),
    ],
    "torch_cluster::neighbor_sampler": lambda: [
        *graph_and_nodes()[::-2],
        *pick([(999, 0.5), (0, 1.0)]),
    ],
}


def as_sets(result):
    nodes, rows, cols, edges = result
    ends = {
        name: sorted(
            zip(*(x.tolist() for x in (edges[name], nodes[a][rows[name]], nodes[b][cols[name]])))
        )
        for name, (a, _, b) in zip(NAMES, EDGE_TYPES)
        if len(edges[name])
    }
    return {name: sorted(each.tolist()) for name, each in nodes.items()}, ends


# Where upstream's order is that of a hash table.
ESSENCES = {
    "torch_sparse::hgt_sample": as_sets,
    "torch_cluster::neighbor_sampler": lambda edges: edges.sort().values,
}


@pytest.fixture(scope="module")
def trials(ask_oracle):
    random.seed(0)
    torch.manual_seed(0)
    calls = [(name, arguments()) for name, arguments in CALLS.items() for _ in range(60)]
    return list(zip(calls, ask_oracle(calls, UPSTREAM_PACKAGES)))


@pytest.mark.parametrize("name", CALLS)
def test_results_match(name, trials):
    essence = ESSENCES.get(name, lambda result: result)
    mine = [(arguments, answer) for (each, arguments), (answer, _) in trials if each == name]
    assert len(mine) == 60
    for arguments, expected in mine:
        torch.testing.assert_close(essence(find_op(name)(*arguments)), essence(expected))


def test_the_schemas_that_python_defines_match(ask_oracle):
    names = list(map(name_of, KERNELS))
    answers = ask_oracle([("schema_types", [name]) for name in names], UPSTREAM_PACKAGES)
    assert [oracle.schema_types(name) for name in names] == [answer for answer, _ in answers]
