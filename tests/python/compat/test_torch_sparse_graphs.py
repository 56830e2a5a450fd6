"""SparseTensor's samplers, partitions and SciPy's matrices."""

import pytest
import scipy.sparse
import torch
import torch_sparse
from torch_sparse import SparseTensor
from torch_sparse.metis import weight2metis

from .matrices import STATES, check, dense, draw

T = torch.tensor


def test_sample_is_uniform_and_an_empty_row_gives_itself():
    a = SparseTensor(T([0, 0, 0, 2]), None, T([1, 2, 3, 0]), sparse_sizes=(4, 4))
    drawn = a.sample(3000)
    assert [row.unique().tolist() for row in drawn] == [[1, 2, 3], [1], [0], [3]]
    assert (drawn[0].bincount()[1:] - 1000).abs().max() < 5 * (3000 * 2 / 9) ** 0.5
    assert a.sample(2, T([-2, 3])).tolist() == [[0, 0], [3, 3]]
    assert a[1:2].sample(1).tolist() == [[0]]


def test_walks_follow_edges():
    a = SparseTensor(T([0, 1]), None, T([1, 2]), sparse_sizes=(3, 3))
    assert a.random_walk(T([0, 2]), 3).tolist() == [[0, 1, 2, 2], [2, 2, 2, 2]]


@pytest.mark.parametrize("state", STATES)
def test_subgraphs(state):
    a, nodes = draw((state, "vectors"), 7, 7), T([5, 0, 2, 3])
    among, at = a.saint_subgraph(nodes)
    check(among, dense(a)[nodes][:, nodes])
    assert torch.equal(among.storage.value(), a.storage.value()[at])
    rows, named = a.sample_adj(nodes, -1)
    check(rows, dense(a)[nodes][:, named])
    few = a.sample_adj(nodes, 2)[0]
    assert torch.equal(few.storage.rowcount(), a.storage.rowcount()[nodes].clamp(max=2))


@pytest.mark.pymetis
@pytest.mark.parametrize(
    "options", [{}, dict(recursive=True), dict(balance_edge=True), dict(weighted=True)], ids=str
)
def test_partition_cuts_the_bridge(options):
    graph = torch.block_diag(*[1 - torch.eye(8)] * 2)
    graph[0, 8] = graph[8, 0] = 0.5
    order = torch.randperm(16)
    graph = graph[order][:, order]
    out, ptr, perm = SparseTensor.from_dense(graph).partition(2, **options)
    check(out, graph[perm][:, perm])
    assert ptr.tolist() == [0, 8, 16]
    assert out[:8, 8:].nnz() == 1


def test_weights_keep_their_proportions():
    weights = weight2metis(T([0.1, 0.1, 0.2, 0.4]))
    assert (weights / weights[0]).tolist() == [1, 1, 2, 4]
    assert weight2metis(T([-1.0, 0.0, 1.0])).tolist() == [1, 2**19, 2**20]
    assert weight2metis(torch.ones(3)) is None


@pytest.mark.parametrize("state", STATES)
@pytest.mark.parametrize("layout", ["coo", "csr", "csc"])
def test_scipy(state, layout):
    a = draw((state, "numbers"))
    expected, theirs = dense(a), a.to_scipy(layout)
    assert isinstance(theirs, getattr(scipy.sparse, f"{layout}_matrix"))
    back = SparseTensor.from_scipy(theirs)
    index, value = torch_sparse.from_scipy(theirs)
    assert (torch_sparse.to_scipy(index, value, 6, 7).toarray() == expected.numpy()).all()
    theirs.sum_duplicates()
    assert (theirs.toarray() == expected.numpy()).all()
    check(a, expected)
    check(back, expected)


def test_reverse_cuthill_mckee_straightens_a_path():
    nodes = torch.randperm(20)
    path = SparseTensor(nodes[:-1], None, nodes[1:], torch.arange(19.0), (20, 20))
    out, perm = path.reverse_cuthill_mckee()
    check(out, dense(path.to_symmetric())[perm][:, perm])
    assert out.bandwidth() == 1


def test_rows_and_columns_may_be_two_tensors():
    pair, value = (T([1, 0]), T([0, 1])), T([2.0, 3.0])
    assert SparseTensor.from_edge_index(pair, value).to_dense().tolist() == [[0, 3], [2, 0]]
    assert torch_sparse.coalesce(list(pair), value, 2, 2)[1].tolist() == [3, 2]
    for coalesced in True, False:
        flipped, moved = torch_sparse.transpose(pair, value, 2, 2, coalesced)
        assert (flipped.tolist(), moved.tolist()) == ([[0, 1], [1, 0]], [2, 3])
    assert torch_sparse.spmm(pair, value, None, 2, torch.ones(2, 16))[:, 0].tolist() == [3, 2]
