"""The samplers that take dicts, as functions and under their upstream names."""

from typing import Dict, List

import pytest
import torch
from torch import Tensor, tensor

from opwheel import ops
from support.torchscript import script

WRITES, CITES = ("author", "writes", "paper"), ("paper", "cites", "paper")
TYPES = ["author", "paper", "venue"], [WRITES, CITES]
# By papers: 0 is by the authors 2 and 0, and 1 by 1. Papers 2 and 1 cite 0.
COLPTR = {WRITES: tensor([0, 2, 3, 3]), CITES: tensor([0, 2, 2, 2])}
ROW = {WRITES: tensor([2, 0, 1]), CITES: tensor([2, 1])}
SEED, ALL = {"paper": tensor([0])}, {WRITES: [-1, -1], CITES: [-1, -1]}


def joined(by_edge_type):
    return {"__".join(key): value for key, value in by_edge_type.items()}


def plain(results):
    return [{k: x.tolist() if torch.is_tensor(x) else x for k, x in y.items()} for y in results]


NODES = {"paper": [0, 2, 1], "author": [2, 0, 1]}
ROWS, COLS = {WRITES: [0, 1, 2], CITES: [1, 2]}, {WRITES: [0, 0, 2], CITES: [0, 0]}
EDGES = {WRITES: [0, 1, 2], CITES: [0, 1]}
PER_HOP = {"paper": [1, 2, 0], "author": [0, 2, 1]}, {WRITES: [2, 1], CITES: [2, 0]}
BY_NAMES = joined(COLPTR), joined(ROW), SEED, joined(ALL)


def test_the_function():
    found = ops.hetero_neighbor_sample(COLPTR, ROW, SEED, ALL, csc=True)
    assert plain(found) == [ROWS, COLS, NODES, EDGES, *PER_HOP]
    assert (
        ops.hetero_neighbor_sample(COLPTR, ROW, SEED, ALL, csc=True, return_edge_id=False)[3]
        is None
    )


def test_subgraphs_are_numbered_in_the_order_of_the_seeds():
    seed = {"paper": tensor([1]), "author": tensor([2, 2])}
    nodes = ops.hetero_neighbor_sample(COLPTR, ROW, seed, ALL, csc=True, disjoint=True)[2]
    assert plain([nodes]) == [{"paper": [[0, 1]], "author": [[1, 2], [2, 2], [0, 1]]}]


def test_a_type_without_times_is_always_early_enough():
    time = {"paper": tensor([5, 6, 4])}
    nodes = ops.hetero_neighbor_sample(COLPTR, ROW, SEED, ALL, time, csc=True, disjoint=True)[2]
    assert plain([nodes]) == [{"paper": [[0, 0], [0, 2]], "author": [[0, 2], [0, 0]]}]


@pytest.mark.parametrize(
    "changes, pattern",
    [
        (dict(col_dict={WRITES: ROW[WRITES]}), r"col_dict lacks \('paper', 'cites', 'paper'\)"),
        (
            dict(num_neighbors_dict={**ALL, CITES: [1]}),
            "must have equally many hops under each key",
        ),
        (
            dict(edge_time_dict={"cites": tensor([0, 1])}),
            "edge_time_dict has 'cites', but the graph",
        ),
        (dict(node_time_dict={"paper": tensor(0)}), r"node_time_dict\['paper'\] must be 1-dim"),
    ],
)
def test_bad_dicts(changes, pattern):
    good = dict(rowptr_dict=COLPTR, col_dict=ROW, seed_dict=SEED, num_neighbors_dict=ALL)
    with pytest.raises(ValueError, match=f"opwheel::hetero_neighbor_sample: .*{pattern}"):
        ops.hetero_neighbor_sample(**{**good, **changes})


COUNTS = {"paper": [9, 9], "author": [9, 9], "venue": [9, 9]}


def test_hgt_leaves_out_the_types_that_it_does_not_reach():
    found = ops.hgt_sample(*BY_NAMES[:3], COUNTS, 2)
    assert plain(found) == [NODES, *map(joined, (ROWS, COLS, EDGES))]
    assert plain(ops.hgt_sample(*BY_NAMES[:3], COUNTS, 1))[0]["author"] == [2, 0]


def test_hgt_gives_the_true_edges_of_a_hub():
    colptr, row = {"a__to__b": tensor([0, 300])}, {"a__to__b": torch.arange(300)}
    nodes, rows, _, edges = ops.hgt_sample(colptr, row, {"b": tensor([0])}, dict(a=[50], b=[0]), 1)
    assert len(edges["a__to__b"]) > 0
    assert torch.equal(nodes["a"][rows["a__to__b"]], edges["a__to__b"])


@pytest.mark.parametrize(
    "arguments, pattern",
    [
        ((*BY_NAMES[:3], COUNTS, 3), r"num_hops is 3, but num_samples_dict\['paper'\] is \[9, 9\]"),
        ((*BY_NAMES[:3], {"paper": [1]}, 1), "num_samples_dict lacks 'author'"),
        (({"cites": ROW[CITES]}, {}, SEED, COUNTS, 1), "colptr_dict has 'cites', which is not"),
    ],
)
def test_bad_dicts_for_hgt(arguments, pattern):
    with pytest.raises(ValueError, match=f"opwheel::hgt_sample: {pattern}"):
        ops.hgt_sample(*arguments)


@pytest.mark.python_ops
def test_the_name_of_pyg():
    found = torch.ops.pyg.hetero_neighbor_sample(*TYPES, *BY_NAMES, csc=True)
    by_type = {**NODES, "venue": []}, {**PER_HOP[0], "venue": [0, 0, 0]}
    rows, cols, edges, per_hop = map(joined, (ROWS, COLS, EDGES, PER_HOP[1]))
    assert plain(found) == [rows, cols, by_type[0], edges, by_type[1], per_hop]


@pytest.mark.python_ops
def test_the_names_of_torch_sparse():
    names, expected = torch.ops.torch_sparse, [*map(joined, (ROWS, COLS, EDGES))]
    for directed in True, False:
        found = names.hetero_neighbor_sample(*TYPES, *BY_NAMES, 2, False, directed)
        assert plain(found) == [{**NODES, "venue": []}, *expected]
    assert plain(names.hgt_sample(*BY_NAMES[:3], COUNTS, 2)) == [NODES, *expected]

    # Paper 0's edges are not sorted by these times, and only its second is early enough.
    time = {"paper": tensor([5, 4, 6])}
    found = names.hetero_temporal_neighbor_sample(*TYPES, *BY_NAMES, time, 1, False, True)
    assert plain(found)[0] == {"paper": [0, 1], "author": [2, 0], "venue": []}


def two_draws(
    colptr: Dict[str, Tensor],
    row: Dict[str, Tensor],
    seed: Dict[str, Tensor],
    counts: Dict[str, List[int]],
):
    first = torch.ops.torch_sparse.hgt_sample(colptr, row, seed, counts, 1)[0]
    return first["a"], torch.ops.torch_sparse.hgt_sample(colptr, row, seed, counts, 1)[0]["a"]


@pytest.mark.python_ops
def test_a_script_calls_them_and_merges_no_draws():
    graph, scripted = (
        ({"a__to__b": x} for x in (tensor([0, 50]), torch.arange(50))),
        script(two_draws),
    )
    arguments = *graph, {"b": tensor([0])}, dict(a=[20], b=[0])
    for _ in range(4):
        first, second = scripted(*arguments)
        assert len(first) == len(second) == 20
        assert not torch.equal(first, second)
