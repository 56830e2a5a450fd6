"""Each way that a search or a suppression may take on the CPU, against all pairs."""

import math

import pytest
import torch
from torch import tensor
from torch.nn.functional import normalize, pad

from opwheel import ops

pytestmark = pytest.mark.beyond_emulation


def squared_distances(queries, sources):
    return sum((queries[:, d, None] - sources[:, d]) ** 2 for d in range(sources.size(1)))


def with_row(points, value):
    return points.index_fill(0, tensor(7), value)


def furthest_first(points):
    return points[points.norm(dim=1).argsort(descending=True)]


def finer_than_steps(count):
    """In steps of 1 / 32,000 of their length, these round to points in another order."""
    points = 1e-5 * torch.randn(count, 16)
    points[::3] += 0.25
    return points


CLOUDS = {
    "even": lambda n: torch.rand(n, 3),
    "lattice": lambda n: torch.randint(8, (n, 3)).float() / 8,
    "blobs": lambda n: torch.randn(n, 2) * 10.0 ** torch.randint(-4, 1, (n, 1)),
    "repeats": lambda n: torch.rand(3, 3).repeat(n // 3, 1),
    "sorted line": lambda n: torch.arange(n)[:, None] / 2048,
    "sorted cube": lambda n: torch.rand(n, 3) * tensor([0, 1, 1]) + torch.arange(n)[:, None] / n,
    "far from 0": lambda n: torch.rand(n, 3, dtype=torch.float64) + 1e9,
    "past float32": lambda n: torch.randn(n, 3, dtype=torch.float64) * 1e50,
    "7 dimensions": lambda n: torch.rand(n, 7),
    "plane in 24": lambda n: torch.rand(n, 2) @ torch.randn(2, 24),
    "wide": lambda n: torch.randn(n, 37),
    "wide bits": lambda n: torch.randint(2, (n, 9)).float(),
    "wide repeats": lambda n: torch.randn(3, 16).repeat(n // 3, 1),
    "wide, some equal": lambda n: torch.randn(n, 16) * (torch.rand(n, 1) < 0.9),
    "wide, in far groups": lambda n: torch.randn(n, 8) + 1000 * torch.randint(3, (n, 1)),
    "wide, far from 0": lambda n: torch.randn(n, 16) + 1e5,
    "wide, with an outlier": lambda n: with_row(1e-8 * torch.randn(n, 16).sign(), 1e17),
    "wide, of all lengths": lambda n: torch.randn(n, 8) * 10.0 ** torch.randint(-6, 9, (n, 1)),
    "wide, ever nearer": lambda n: furthest_first(torch.randn(n, 12)),
    "wide, finer than steps": finer_than_steps,
    "wide and huge": lambda n: torch.randn(n, 11, dtype=torch.float64) * 1e150,
    "wide, past all steps": lambda n: with_row(torch.randn(n, 11).double() * 1e-100, 1e100),
}


def radius_holding(share, distances):
    """A power of 2, whose square is exact."""
    return 2.0 ** math.ceil(math.log2(distances[::20].quantile(share).item() or 1e-6) / 2)


def within_radius(distances, radius, cap):
    within = distances < radius**2
    return (within & (within.cumsum(1) <= cap)).nonzero().t()


@pytest.mark.parametrize("kind", CLOUDS)
def test_knn_whichever_way_it_takes(kind, isa):
    points = CLOUDS[kind](900)
    ranked = squared_distances(points, points).sort(stable=True).indices
    others = ranked[ranked != torch.arange(len(points))[:, None]].view(len(points), -1)
    for k in 1, 3, 5, 6, 16, 128, 129, 300:
        assert torch.equal(ops.knn(points, points, k)[1].view(-1, k), ranked[:, :k])
        assert torch.equal(ops.knn(points, points[:701], k)[1].view(-1, k), ranked[:701, :k])
        assert torch.equal(ops.knn_graph(points, k)[0].view(-1, k), others[:, :k])


def test_knn_where_squares_overflow(isa):
    points = torch.randn(900, 3) * 10.0 ** torch.randint(17, 21, (900, 1))
    ranked = squared_distances(points.double(), points.double()).sort(stable=True).indices
    for k in 3, 16, 129:
        assert torch.equal(ops.knn(points, points, k)[1].view(-1, k), ranked[:, :k])


@pytest.mark.parametrize("kind", CLOUDS)
def test_radius_however_crowded_its_ball(kind, isa):
    points = CLOUDS[kind](900)
    distances = squared_distances(points, points)
    others = distances.clone().fill_diagonal_(math.inf)
    for share, cap in (0.01, 5), (0.2, 5), (0.6, 32), (0.9, 70), (0.5, 1000):
        radius = radius_holding(share, distances)
        found = ops.radius(points, points, radius, max_num_neighbors=cap)
        assert torch.equal(found, within_radius(distances, radius, cap))
        found = ops.radius_graph(points, radius, None, False, cap, "target_to_source")
        assert torch.equal(found, within_radius(others, radius, cap))


@pytest.mark.parametrize("kind", [kind for kind in CLOUDS if "wide" in kind])
def test_wide_sources_in_several_parts(kind, isa):
    points = CLOUDS[kind](6600)
    queries = points[-41:]
    distances = squared_distances(queries, points)
    ranked = distances.sort(stable=True).indices
    for k in 1, 20, 700:
        assert torch.equal(ops.knn(points, queries, k)[1].view(-1, k), ranked[:, :k])
    radius = radius_holding(0.01, distances)
    for cap in 3, 40, 10**6:
        found = ops.radius(points, queries, radius, max_num_neighbors=cap)
        assert torch.equal(found, within_radius(distances, radius, cap))


@pytest.mark.parametrize("k", [1, 8])
def test_a_tree_that_prunes_for_only_some_queries(k, isa):
    sphere = normalize(torch.randn(20_000, 3))
    queries = torch.cat([1e-4 * torch.randn(150, 3), sphere[:150]])
    ranked = squared_distances(queries, sphere).sort(stable=True).indices
    assert torch.equal(ops.knn(sphere, queries, k)[1].view(-1, k), ranked[:, :k])


def test_radius_where_the_lowest_ids_lie_elsewhere():
    """In the second cloud, no tree of the first sources reaches the dense part."""
    points = torch.cat([torch.rand(700, 2), torch.rand(4500, 2) + 5, torch.rand(600, 2) / 4])
    batch = (torch.arange(len(points)) >= 700).long()
    distances = squared_distances(points, points).masked_fill(batch[:, None] != batch, math.inf)
    found = ops.radius_graph(points, 0.5, batch, False, 8, "target_to_source")
    assert torch.equal(found, within_radius(distances.fill_diagonal_(math.inf), 0.5, 8))


@pytest.mark.parametrize("dims, k", [(2, 2), (2, 6), (9, 6)])
def test_knn_in_clouds_of_each_size(dims, k, isa):
    sizes = tensor([*range(20), 47, 48, 49, 63, 64, 65, 90, 257, 300])
    batch = torch.repeat_interleave(sizes)
    points = torch.randint(4, (len(batch), dims)).float()
    distances = squared_distances(points, points).masked_fill(batch[:, None] != batch, math.inf)
    nearest = distances.sort(stable=True)
    expected = nearest.indices[:, :k][nearest.values[:, :k].isfinite()]
    assert torch.equal(ops.knn(points, points, k, batch, batch)[1], expected)


def strewn_boxes(kind, count=3000):
    corner, size = torch.rand(count, 2) * 400 - 200, torch.rand(count, 2) * 30
    if kind == "one column":
        corner[:, 0], size[:, 0] = 0, 10
    if kind == "any size":
        size *= 10.0 ** torch.randint(-1, 2, (count, 1)) * torch.randn(count, 2).add(1.5).sign()
    if kind == "mostly flat":
        size *= torch.randint(2, (count, 2))
    if kind == "on a lattice":
        corner, size = corner.div(16).round(), size.div(8).round()
    boxes = torch.cat([corner, corner + size], 1)
    if kind == "not finite":
        odd = tensor([math.nan, math.inf, -math.inf, 3e38])
        boxes.view(-1)[torch.randint(boxes.numel(), (1000,))] = odd.repeat(250)
    return boxes * {"huge": 1e36, "tiny": 1e-42}.get(kind, 1)


def greedy(overlaps, scores, iou_threshold):
    rows, dropped, kept = overlaps.numpy(), torch.zeros(len(scores)).bool().numpy(), []
    for box in scores.sort(descending=True, stable=True).indices.tolist():
        if not dropped[box]:
            kept.append(box)
            dropped |= rows[box].astype("float64") > iou_threshold
    return kept


BOXES = (
    "even",
    "one column",
    "any size",
    "mostly flat",
    "on a lattice",
    "not finite",
    "huge",
    "tiny",
)


@pytest.mark.parametrize("kind", BOXES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_nms_in_a_grid_and_in_a_tree(kind, dtype, isa):
    boxes, scores = strewn_boxes(kind).to(dtype), torch.randn(3000, dtype=dtype)
    overlaps = ops.box_iou(boxes, boxes)
    # With so many more there is no grid. Without area, they change nothing.
    more = pad(boxes, (0, 0, 0, 70_000)), pad(scores, (0, 70_000), value=-99)
    for iou_threshold in 1, 0.8, 0.25, 0, -0.5:
        expected = greedy(overlaps, scores, iou_threshold)
        assert ops.nms(boxes, scores, iou_threshold).tolist() == expected
        if iou_threshold >= 0:
            kept = ops.nms(*more, iou_threshold)
            assert kept.tolist() == [*expected, *range(3000, 73_000)]


def test_nms_leaves_its_grid_midway(isa):
    boxes, scores = strewn_boxes("even", 6000), torch.randn(6000)
    boxes[::2] += 1e5
    assert ops.nms(boxes, scores, 0.4).tolist() == greedy(ops.box_iou(boxes, boxes), scores, 0.4)


@pytest.mark.parametrize("kind", ["any", "thin", "diamonds", "far from 0", "huge", "tiny"])
def test_rotated_nms_in_a_tree(kind, isa):
    boxes = torch.rand(700, 5, dtype=torch.float64) * tensor([40, 40, 15, 15, 360])
    boxes[::7, 2:4] *= -1
    boxes[::50, 2] = 0
    if kind == "thin":
        boxes[:, 3] /= 1e12
        boxes[:, [1, 4]] = (boxes[:, [1, 4]] / tensor([10, 90])).floor() * tensor([1, 90])
    if kind == "diamonds":
        boxes[:, 3], boxes[:, 4] = boxes[:, 2], 45
    if kind == "far from 0":
        boxes[:, :2] += 1e17
    boxes[:, :4] *= {"huge": 4e306, "tiny": 1e-310}.get(kind, 1)
    scores, overlaps = torch.randn(700, dtype=torch.float64), ops.box_iou_rotated(boxes, boxes)
    for iou_threshold in 1, 0.7, 0.4, 0.1, 0, -1:
        kept = ops.nms_rotated(boxes, scores, iou_threshold).tolist()
        assert kept == greedy(overlaps, scores, iou_threshold)
