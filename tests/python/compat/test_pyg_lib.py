"""What the stand-ins add to opwheel.ops. The rest are its functions, which have their own tests."""

import math

import pyg_lib
import pytest
import torch
from pyg_lib import ops
from torch_cluster import neighbor_sampler

import opwheel
from support import torchscript

T = torch.tensor
SRC, INDEX, INDPTR = T([1.0, 5, 2, 4]), T([0, 0, 2, 2]), T([0, 2, 2, 4])
# The ring 0, 1, 2, 3, in both directions.
ROWPTR, COL = T([0, 2, 4, 6, 8]), T([1, 3, 0, 2, 1, 3, 0, 2])


@pytest.fixture(params=["eager", "scripted"])
def made(request):
    return torchscript.script if request.param == "scripted" else lambda function: function


@pytest.mark.parametrize(
    "reduce, expected",
    [("sum", [9, 7, 7]), ("mean", [3, 0, 3]), ("min", [1, 7, 1]), ("max", [5, 7, 4])],
)
def test_out_takes_part_in_segment_csr_but_for_a_mean(made, reduce, expected):
    out = T([3.0, 7, 1])
    assert made(ops.segment_csr)(SRC, INDPTR, out, reduce).tolist() == out.tolist() == expected


def test_out_wins_a_tie_and_has_no_position():
    assert ops.segment_min_csr(SRC, INDPTR, T([1.0, 7, 3]))[1].tolist() == [4, 4, 2]
    assert ops.segment_max_csr(SRC, INDPTR, T([1.0, -7, 4]))[1].tolist() == [1, 4, 4]


def test_only_an_empty_segment_keeps_out_in_a_mean(made):
    out = torch.full((2, 3, 2), 7.0)
    made(ops.segment_coo)(SRC[:, None].expand(2, 4, 2), INDEX[None], out, None, "mean")
    assert out.tolist() == [[[3, 3], [7, 7], [3, 3]]] * 2


def test_only_an_empty_group_keeps_out_in_logsumexp(made):
    out = torch.full((3,), 7.0)
    made(ops.scatter_logsumexp)(T([1.0, 5, -math.inf, -math.inf]), INDEX, 0, out)
    torch.testing.assert_close(out, T([SRC[:2].logsumexp(0), 7, -math.inf]))


@pytest.mark.parametrize("unbiased", [False, True])
def test_scatter_std_is_torch_s(made, unbiased):
    found = made(ops.scatter_std)(SRC.double(), INDEX, unbiased=unbiased)
    expected = SRC.double().view(2, 2).std(1, unbiased).tolist()
    assert found.tolist() == pytest.approx([expected[0], 0, expected[1]], rel=1e-14)


def test_gather_coo_takes_any_order(made):
    found = made(ops.gather_coo)(SRC.view(2, 2), T([[1, 0, 1], [1, 1, 0]]))
    assert found.tolist() == [[5, 1, 5], [4, 4, 2]]


def test_scatter_log_softmax_takes_the_size_first(made):
    found = made(ops.scatter_log_softmax)(SRC, INDEX, 0, 3)
    torch.testing.assert_close(found, SRC.view(2, 2).log_softmax(1).flatten())


@pytest.mark.parametrize(
    "call",
    [
        lambda src, out: ops.segment_sum_csr(src, INDPTR, out),
        lambda src, out: ops.segment_min_csr(src, INDPTR, out)[0],
        lambda src, out: ops.segment_max_csr(src, INDPTR, out)[0],
        lambda src, out: ops.segment_mean_coo(src, INDEX, out),
        lambda src, out: ops.scatter_logsumexp(src, INDEX, 0, out),
        lambda src, out: ops.scatter_std(src, INDEX, 0, out),
    ],
)
def test_out_has_a_gradient_and_must_fit(call):
    inputs = SRC.double().requires_grad_(), T([3.0, 7, 1.5]).double().requires_grad_()
    assert torch.autograd.gradcheck(lambda src, out: call(src, out.clone()), inputs)
    with pytest.raises(RuntimeError, match=r"opwheel::(s|_segment_mean_coo)"):
        call(SRC, torch.zeros(1))


def test_the_point_ops_take_pointers(made):
    x, ptr, batch = torch.rand(9, 2), T([0, 4, 9]), T([0] * 4 + [1] * 5)
    y, theirs = torch.rand(9, 2), opwheel.ops
    assert torch.equal(made(ops.knn)(x, y, 2, ptr, ptr), theirs.knn(x, y, 2, batch, batch))
    near = made(ops.radius)(x, y, 0.7, ptr, ptr, 3, 1, True)
    assert torch.equal(near, theirs.radius(x, y, 0.7, batch, batch, 3, ignore_same_index=True))
    assert torch.equal(made(ops.nearest)(x, y, ptr, ptr), theirs.nearest(x, y, batch, batch))
    assert torch.equal(made(ops.fps)(x, ptr, 0.5, False), theirs.fps(x, batch, 0.5, False))


def test_the_graph_ops_take_pointers(made):
    weight = T([9.0, 1, 9, 1, 1, 9, 1, 9])
    assert made(ops.graclus_cluster)(ROWPTR, COL, weight).tolist() == [0, 0, 2, 2]
    walks = made(pyg_lib.sampler.random_walk)(ROWPTR, COL, T([0, 2]), 6, 1e-9, 1.0)
    assert walks.shape == (2, 7) and walks[:, ::2].tolist() == [[0] * 4, [2] * 4]
    assert ((walks[:, 1:] - walks[:, :-1]) % 2 == 1).all()


@pytest.mark.parametrize("size, counts", [(3, [3, 2]), (0.25, [2, 1]), (1, [5, 2])])
def test_neighbor_sampler_takes_a_count_or_a_share(size, counts):
    edges = neighbor_sampler(T([0, 1]), T([0, 5, 7]), size).tolist()
    assert len(set(edges)) == len(edges) and set(edges) <= set(range(7))
    assert [int(each >= 5) for each in edges] == [0] * counts[0] + [1] * counts[1]


def test_neighbor_sampler_refuses_to_take_nothing():
    with pytest.raises(ValueError, match="neighbor_sampler: size must be positive, but is 0"):
        neighbor_sampler(T([0]), T([0, 5]), 0)


def test_the_home_folder(monkeypatch):
    monkeypatch.setattr(pyg_lib.home, "_chosen", None)
    monkeypatch.setenv("PYG_LIB_HOME", "data")
    assert pyg_lib.get_home_dir() == "data"
    pyg_lib.set_home_dir("other")
    assert pyg_lib.get_home_dir() == "other"
