"""Corner cases of the point ops, with the right values written out."""

import pytest
import torch
from torch import tensor

from contract.spline_cases import tenths
from opwheel import ops

LINE = tensor([0.0, 10, 3, 7, 4])
SQUARE = tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]])


def test_knn_rows_are_query_and_source_nearest_first():
    assert ops.knn(LINE, tensor([9.0, 1]), 2).tolist() == [[0, 0, 1, 1], [1, 3, 0, 2]]
    assert ops.knn(LINE, tensor([9.0]), 2**62).tolist() == [[0] * 5, [1, 3, 4, 2, 0]]


def test_knn_ties_go_to_the_lowest_index():
    assert ops.knn(SQUARE, tensor([[0.5, 0.5]]), 3)[1].tolist() == [0, 1, 2]
    assert ops.nearest(tensor([[0.5, 0.75]]), SQUARE).tolist() == [1]


def test_knn_by_cosine():
    x = tensor([[-1.0, 0], [30, 30], [0, 0], [9, 1], [1, 1], [-1, 5], [1e-30, 0]])
    assert ops.knn(x, tensor([[1e30, 0]]), 7, cosine=True)[1].tolist() == [6, 3, 1, 4, 2, 5, 0]


def test_knn_where_distances_overflow():
    assert ops.knn(LINE * 1e37, LINE[1:2] * 1e37, 3)[1].tolist() == [1, 3, 4]


def test_graphs_and_their_flow():
    edges = [[2, 3, 4, 1, 2], [0, 1, 2, 3, 4]]
    assert ops.knn_graph(LINE, 1).tolist() == edges
    assert ops.knn_graph(LINE, 1, flow="target_to_source").tolist() == edges[::-1]
    assert ops.knn_graph(LINE, 1, loop=True).tolist() == [edges[1]] * 2
    with pytest.raises(ValueError, match=r"opwheel::knn_graph: flow must be .* but is 'up'"):
        ops.knn_graph(LINE, 1, flow="up")


def test_graphs_never_exceed_their_cap():
    assert ops.radius_graph(SQUARE, 100, max_num_neighbors=1).tolist() == [
        [1, 0, 0, 0],
        [0, 1, 2, 3],
    ]
    assert ops.knn_graph(torch.zeros(4, 2), 1).tolist() == [[1, 0, 0, 0], [0, 1, 2, 3]]


def test_radius_is_strict_and_keeps_the_lowest_indices():
    assert ops.radius(LINE, tensor([7.0]), 3)[1].tolist() == [3]
    assert ops.radius(LINE, tensor([7.0]), 3.001)[1].tolist() == [1, 3, 4]
    assert ops.radius(LINE, tensor([4.0]), 99, max_num_neighbors=3)[1].tolist() == [0, 1, 2]


def test_clouds_that_only_one_batch_has():
    batch_x, batch_y = tensor([0, 0, 1, 1, 1]), tensor([0, 3])
    assert ops.knn(LINE, LINE[:2], 1, batch_x, batch_y).tolist() == [[0], [0]]


def test_a_batch_s_values_only_name_clouds():
    batch = tensor([20240101] * 2 + [2**63 - 1] * 3)
    assert ops.knn_graph(LINE, 1, batch)[0].tolist() == [1, 0, 4, 4, 2]
    assert ops.knn(LINE, LINE[:3], 1, batch, tensor([7, 2**62, 2**63 - 1])).tolist() == [[2], [2]]
    with pytest.raises(RuntimeError, match="cloud 20240102 has points in x, but none in y"):
        ops.nearest(LINE[:1], LINE, batch[:1] + 1, batch)


@pytest.mark.parametrize("caught", [ValueError, RuntimeError])
@pytest.mark.parametrize("batch_y", [None, tensor([0, 0, 0, 0]), tensor([0, 1, 0, 1])])
def test_nearest_with_batches_that_do_not_fit(caught, batch_y):
    with pytest.raises(caught, match=r"opwheel::nearest: .*(batch_y|cloud)"):
        ops.nearest(SQUARE, SQUARE, tensor([0, 0, 1, 1]), batch_y)


def test_fps_takes_each_cloud_s_ratio_by_its_label():
    picked = ops.fps(LINE, tensor([0, 2, 2, 2, 2]), tensor([1, 1, 0.5, 1]), random_start=False)
    assert picked.tolist() == [0, 1, 2]


def test_fps_takes_no_point_twice_from_any_start():
    points, batch = tensor([0.0, 0, 1, 1, 0]).repeat(40), torch.arange(200) // 5
    assert ops.fps(points, batch, 1.0).sort().values.tolist() == list(range(200))


@pytest.mark.beyond_emulation
def test_fps_counts_more_points_than_float32_can():
    """Rounded to float32, this size gives one sample."""
    assert len(ops.fps(torch.zeros(2**24 + 1, 0), ratio=2.0**-24)) == 2


def test_fps_counts_in_float32_and_takes_the_lowest_of_a_tie():
    assert len(ops.fps(torch.rand(50, 3), ratio=0.3)) == 16
    assert len(ops.fps(torch.rand(50, 3).double(), ratio=0.3)) == 16
    assert ops.fps(SQUARE, ratio=1, random_start=False).tolist() == [0, 3, 1, 2]
    assert ops.fps(SQUARE, random_start=False).tolist() == [0, 3]


def test_fps_by_count_starts_as_by_ratio():
    points, batch = torch.rand(1003, 3), (torch.arange(1003) >= 3).long()
    picks = []
    for how in dict(ratio=1.0), dict(count=20):
        torch.manual_seed(5)
        picks.append(ops.fps(points, batch, **how))
    assert torch.equal(picks[1], picks[0][:23])
    assert sorted(picks[0].tolist()) == list(range(1003))


def test_grid_by_hand():
    pos = tensor([[0, 0], [11, 9], [2, 8], [2, 2], [8, 3]])
    assert ops.grid_cluster(pos, tensor([5, 5])).tolist() == [0, 5, 3, 0, 1]
    assert ops.grid_cluster(pos + 2**40, tensor([5, 5])).tolist() == [0, 5, 3, 0, 1]


@pytest.mark.parametrize("count", [3, 300])
def test_points_without_coordinates_all_coincide(count, isa):
    points = torch.zeros(count, 0)
    others = [[i, j] for i in range(count) for j in range(count) if i != j]
    flow = "target_to_source"
    assert ops.knn_graph(points, count + 2, flow=flow).t().tolist() == others
    assert ops.radius_graph(points, 1.0, None, False, count + 2, flow).t().tolist() == others
    assert ops.fps(points, ratio=1.0, random_start=False).tolist() == list(range(count))


@pytest.mark.beyond_emulation
@pytest.mark.parametrize("spread", [1, 0], ids=["uniform", "identical"])
def test_a_million_points(spread):
    """A search of all pairs would take hours."""
    points, checked = torch.rand(1_000_000, 3) * spread, torch.randint(1_000_000, (5,))
    distances = sum((points[checked, d, None] - points[:, d]) ** 2 for d in range(3))
    nearest = ops.knn(points, points, 4)[1].view(-1, 4)
    assert torch.equal(nearest[checked], distances.sort(stable=True).indices[:, :4])
    within = ops.radius(points, points, 0.3, max_num_neighbors=2)[1].view(-1, 2)
    assert within[checked].tolist() == [row.nonzero()[:2, 0].tolist() for row in distances < 0.09]
    assert len(ops.fps(points, ratio=0.25).unique()) == 250_000


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_spline_basis_at_the_ends(degree):
    basis, index = ops.spline_basis(
        tensor([[0.0, 0], [1, 1]]), tensor([5, 4]), tensor([True, False]), degree
    )
    assert basis.sum(1).tolist() == pytest.approx([1, 1])
    assert [(index[edge, basis[edge] > 0] % 5).max() for edge in (0, 1)] == [degree - 1, 4]


@pytest.mark.parametrize("dtype", [torch.float32, torch.uint8, torch.bool])
def test_batch_of_any_dtype(dtype):
    batch = tensor([0, 0, 1, 1, 1])
    assert torch.equal(ops.knn_graph(LINE, 1, batch.to(dtype)), ops.knn_graph(LINE, 1, batch))


@pytest.mark.parametrize("cosine", [False, True])
def test_empty_list_of_points(cosine):
    assert ops.knn(tensor([]), SQUARE, 2, None, tensor([0, 0, 1, 1]), cosine).shape == (2, 0)
    assert ops.knn(SQUARE, tensor([]), 2, tensor([0, 0, 1, 1]), None, cosine).shape == (2, 0)


def test_radius_0_finds_nothing_when_subnormals_are_flushed():
    torch.set_flush_denormal(True)
    try:
        assert ops.radius(SQUARE, SQUARE, 0).shape == (2, 0)
    finally:
        torch.set_flush_denormal(False)


def test_grid_rounds_as_torch_promotes_the_dtypes():
    pos, size = tensor([0, 0.3, 1]), tensor([0.1])
    assert ops.grid_cluster(pos, size, None, tensor([1.0]).double()).tolist() == [0, 3, 10]
    assert ops.grid_cluster(pos, size.double()).tolist() == [0, 3, 9]


def test_infinite_voxels_ignore_an_axis():
    assert ops.grid_cluster(SQUARE, tensor([float("inf"), 1])).tolist() == [0, 1, 0, 1]


@pytest.mark.beyond_emulation
def test_spline_basis_gradient_of_many_terms():
    """Only the terms that rise along the first axis get a gradient, and their shares add to 1."""
    pseudo, ones = torch.full((1, 16), 0.5, requires_grad=True), torch.ones(16, dtype=torch.int64)
    basis = ops.spline_basis(pseudo, ones * 2, ones, 1)[0]
    basis.backward(tensor([[0, 0.1]]).repeat(1, 2**15))
    assert pseudo.grad[0, 0].item() == pytest.approx(0.1, rel=1e-5)


def test_spline_weight_gradient_of_wide_matrices_and_many_terms():
    sample = tenths(2000, 256, 8, 8)
    grad = torch.ops.opwheel._spline_weighting_weight_backward(torch.full((2000, 8), 0.1), **sample)
    torch.testing.assert_close(grad, torch.full((1, 8, 8), 1536.0), rtol=1e-5, atol=0)


def test_many_edges_without_terms_cost_nothing():
    x, weight = torch.zeros(2**40, 0), torch.zeros(1, 0, 0)
    assert ops.spline_weighting(x, weight, x, x.long()).shape == x.shape
