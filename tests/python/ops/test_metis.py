"""METIS, through pymetis."""

import sys

import pytest
import torch
from torch import tensor

from opwheel import OpwheelError, ops

needs_pymetis = pytest.mark.pymetis


def csr(matrix):
    row, col = matrix.nonzero().unbind(1)
    return ops.ind2ptr(row, len(matrix)), col


def cliques(count, size=8):
    """In a ring, and with their nodes mixed."""
    group = torch.arange(count * size) % count
    matrix = group[:, None] == group
    matrix[torch.arange(count), torch.arange(count).roll(1)] = True
    return matrix | matrix.T, group


def same_parts(first, second):
    return torch.equal(first[:, None] == first, second[:, None] == second)


@needs_pymetis
@pytest.mark.parametrize("recursive", [False, True])
@pytest.mark.parametrize("form", ["with loops", "simple", "directed", "repeated", "int32"])
def test_it_finds_the_cliques(form, recursive):
    matrix, group = cliques(4)
    simple = matrix & ~torch.eye(len(matrix), dtype=torch.bool)
    rowptr, col = csr({"simple": simple, "directed": matrix.triu()}.get(form, matrix))
    if form == "repeated":
        rowptr, col = rowptr * 2, col.repeat_interleave(2)
    if form == "int32":
        rowptr, col = rowptr.int(), col.int()
    assert same_parts(ops.metis(rowptr, col, 4, recursive=recursive), group)


@needs_pymetis
@pytest.mark.parametrize("heavy", [100, 2**62])
def test_edge_weights_decide_the_cut(heavy):
    rowptr, col = csr(~torch.eye(12, dtype=torch.bool))
    row = ops.ptr2ind(rowptr, len(col))
    for group in torch.arange(12) % 2, (torch.arange(12) < 6).long():
        weight = torch.where(group[row] == group[col], heavy, (row + col) % 2)
        assert same_parts(ops.metis(rowptr, col, 2, edge_weight=weight, recursive=True), group)


@needs_pymetis
def test_node_weights_decide_the_balance():
    path = torch.ones(59).diag(1)
    weight = tensor([5] * 10 + [1] * 50)
    parts = ops.metis(*csr(path), 2, weight, recursive=True)
    assert same_parts(parts, torch.arange(60) < 10)


@needs_pymetis
def test_graphs_with_little_to_cut(capfd):
    none = torch.empty(0, dtype=torch.int64)
    assert ops.metis(tensor([0]), none, 3).tolist() == []
    assert ops.metis(*csr(torch.ones(3, 3)), 5).tolist() == [0, 1, 2]
    assert ops.metis(*csr(torch.ones(3, 3)), 1).tolist() == [0, 0, 0]
    assert ops.metis(*csr(torch.zeros(40, 40)), 2).bincount().tolist() == [20, 20]
    assert capfd.readouterr().out == ""


@needs_pymetis
@pytest.mark.python_ops
def test_the_upstream_names():
    matrix, group = cliques(3)
    graph, names = csr(matrix), torch.ops.torch_sparse
    ones = torch.ones_like(graph[1]), torch.ones_like(group)
    for parts in (
        torch.ops.pyg.metis(*graph, 3),
        names.partition(*graph, ones[0], 3, False),
        names.partition2(*graph, *ones, 3, True),
        names.mt_partition(*graph, None, None, 3, False, 2),
    ):
        assert same_parts(parts, group)


@needs_pymetis
@pytest.mark.parametrize(
    "changes, pattern",
    [
        (dict(num_partitions=0), "num_partitions must be at least 1, but is 0"),
        (dict(col=tensor([1, 3])), "col must be within 0 and 2, but holds 3 at position 1"),
        (
            dict(rowptr=tensor([0, 2, 1, 2])),
            r"rowptr must rise from 0 to .* 2, but is tensor\(\[0, 2",
        ),
        (dict(rowptr=tensor([0, 1, 1, 1])), "rowptr must rise from 0 to the size of col, 2"),
        (dict(edge_weight=torch.ones(2)), "edge_weight must hold integers, but is torch.float32"),
        (dict(edge_weight=tensor([1, -1])), "edge_weight must not be negative, but holds -1"),
        (dict(node_weight=tensor([1])), r"node_weight must have shape \[3\], but has shape \[1\]"),
    ],
)
def test_bad_input(changes, pattern):
    good = dict(rowptr=tensor([0, 1, 2, 2]), col=tensor([1, 0]), num_partitions=2)
    with pytest.raises(ValueError, match=f"opwheel::metis: {pattern}"):
        ops.metis(**{**good, **changes})


def test_without_pymetis_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pymetis", None)
    with pytest.raises(OpwheelError, match=r"opwheel::metis needs pymetis .* opwheel\[metis\]"):
        ops.metis(*csr(torch.ones(3, 3)), 2)
