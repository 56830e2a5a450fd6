"""The ways that the CPU kernels take only for large or dense input, against obvious ones."""

import math

import pytest
import torch
from torch import tensor

from opwheel import ops
from support import devices

pytestmark = pytest.mark.beyond_emulation

CLOUDS = {
    "even": lambda: torch.rand(900, 3),
    "lattice": lambda: torch.randint(8, (900, 3)).float() / 8,
    "blobs": lambda: torch.randn(900, 2) * 10.0 ** torch.randint(-4, 1, (900, 1)),
    "repeats": lambda: torch.rand(3, 3).repeat(300, 1),
    "sorted line": lambda: torch.arange(900.0)[:, None] / 2048,
    "far from 0": lambda: torch.rand(900, 3, dtype=torch.float64) + 1e9,
    "past float32": lambda: torch.randn(900, 3, dtype=torch.float64) * 1e50,
    "overflowing": lambda: torch.randn(900, 3) * 10.0 ** torch.randint(17, 21, (900, 1)),
}


def squared_distances(queries, sources):
    return sum((queries[:, d, None] - sources[:, d]) ** 2 for d in range(sources.size(1)))


@pytest.mark.parametrize("kind", CLOUDS)
def test_knn_whether_or_not_its_guesses_hold(kind, isa):
    points = CLOUDS[kind]()
    held = points.double() if kind == "overflowing" else points
    ranked = squared_distances(held, held).sort(stable=True).indices
    others = ranked[ranked != torch.arange(len(points))[:, None]].view(len(points), -1)
    for k in 3, 4, 16, 128, 129:
        assert torch.equal(ops.knn(points, points, k)[1].view(-1, k), ranked[:, :k])
        assert torch.equal(ops.knn(points, points[:700], k)[1].view(-1, k), ranked[:700, :k])
        assert torch.equal(ops.knn_graph(points, k)[0].view(-1, k), others[:, :k])


@pytest.mark.parametrize("kind", CLOUDS)
def test_radius_whether_or_not_its_ball_overflows(kind, isa):
    points = CLOUDS[kind]()
    distances = squared_distances(points, points)
    for radius, cap in (0.125, 5), (0.375, 32), (0.375, 1000):
        within = distances < radius**2
        expected = (within & (within.cumsum(1) <= cap)).nonzero().t()
        assert torch.equal(ops.radius(points, points, radius, max_num_neighbors=cap), expected)


def test_radius_where_the_lowest_ids_lie_elsewhere():
    """In the second cloud, a walk through the ids gives up before it reaches the dense part."""
    points = torch.cat([torch.rand(700, 2), torch.rand(4500, 2) + 5, torch.rand(600, 2) / 4])
    batch = (torch.arange(len(points)) >= 700).long()
    within = (squared_distances(points, points) < 0.25) & (batch[:, None] == batch)
    within.fill_diagonal_(False)
    expected = (within & (within.cumsum(1) <= 8)).nonzero().t()
    assert torch.equal(ops.radius_graph(points, 0.5, batch, False, 8, "target_to_source"), expected)


def test_knn_in_small_clouds(isa):
    sizes = tensor([*range(20), 47, 48, 49, 63, 64, 65, 90])
    batch = torch.repeat_interleave(sizes)
    points = torch.randint(4, (len(batch), 2)).float()
    distances = squared_distances(points, points).masked_fill(batch[:, None] != batch, math.inf)
    nearest = distances.sort(stable=True)
    expected = nearest.indices[:, :6][nearest.values[:, :6].isfinite()]
    assert torch.equal(ops.knn(points, points, 6, batch, batch)[1], expected)


def strewn_boxes(kind):
    corner, size = torch.rand(3000, 2) * 400 - 200, torch.rand(3000, 2) * 30
    if kind == "one column":
        corner[:, 0], size[:, 0] = 0, 10
    if kind == "any size":
        size *= 10.0 ** torch.randint(-1, 2, (3000, 1)) * torch.randn(3000, 2).add(1.5).sign()
    boxes = torch.cat([corner, corner + size], 1)
    if kind == "not finite":
        odd = tensor([math.nan, math.inf, -math.inf, 3e38])
        boxes.view(-1)[torch.randint(boxes.numel(), (1000,))] = odd.repeat(250)
    return boxes


@pytest.mark.parametrize("kind", ["even", "one column", "any size", "not finite"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_nms_across_the_cells_of_its_grid(kind, dtype, isa):
    boxes, scores = strewn_boxes(kind).to(dtype), torch.randn(3000, dtype=dtype)
    overlaps = ops.box_iou(boxes, boxes)
    for iou_threshold in 0.25, 0, -0.5:
        clashes, dropped, expected = overlaps > iou_threshold, torch.zeros(3000).bool(), []
        for box in scores.sort(descending=True, stable=True).indices.tolist():
            if not dropped[box]:
                expected.append(box)
                dropped |= clashes[box]
        assert ops.nms(boxes, scores, iou_threshold).tolist() == expected


def test_batched_nms_tells_classes_apart_by_any_bit():
    classes = (2 ** torch.arange(63)).repeat(3)
    boxes = tensor([[0.0, 0, 1, 1]]).repeat(len(classes), 1)
    assert ops.batched_nms(boxes, torch.ones(len(classes)), classes, 0.5).tolist() == [*range(63)]


def test_generalized_iou_in_strips():
    corner = torch.rand(2, 700, 2) * 50
    boxes = torch.cat([corner, corner + 1 + torch.rand(2, 700, 2) * 9], -1).requires_grad_()
    whole = ops.generalized_box_iou(boxes, boxes[0, :300])
    parts = [ops.generalized_box_iou(part, boxes[0, :300]) for part in boxes.split(70, 1)]
    assert torch.equal(whole, torch.cat(parts, 1))
    with torch.no_grad():
        assert torch.equal(ops.generalized_box_iou(boxes, boxes[0, :300]), whole)
    gradients = [torch.autograd.grad(each.mean(), boxes) for each in (whole, torch.cat(parts, 1))]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-8)


def test_parts_leave_zeros_and_batches_alone():
    index, twos = torch.arange(70_000) % 4, torch.full((70_000,), 2.0)
    src = torch.randn(8, 70_000)
    with devices.on_cpu():
        assert ops.scatter_mul(twos.index_fill(0, tensor(0), 0), index)[0] == 0
        assert math.copysign(1, ops.scatter_sum(twos, index, out=torch.full((5,), -0.0))[4]) == -1
        assert torch.equal(ops.scatter_sum(src, index)[0], ops.scatter_sum(src[0], index))


def results_of(reduce, src, index, initial):
    found = getattr(torch.ops.opwheel, f"scatter_{reduce}")(src, index, 1, initial, 600)
    return found if isinstance(found, tuple) else (found,)


@pytest.mark.parametrize("reduce", ["sum", "mean", "mul", "min", "max"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64])
@pytest.mark.parametrize("width, per_column", [(1, False), (4, False), (3, True), (17, True)])
def test_scatter_in_parts_agrees_with_the_sorted_one(reduce, dtype, width, per_column):
    """Its values are exact in any order. Groups range from empty to far above the average."""
    members = 140_000 // width
    src = torch.randint(-2, 3, (2, members, width)).to(dtype)
    if reduce == "mul":
        src = (src < 0).to(dtype) * 2 - 1
    elif reduce != "sum" and dtype == torch.int64:
        src[:, ::3] = torch.iinfo(dtype).min if reduce == "max" else torch.iinfo(dtype).max
    index = (torch.rand(2, members, width if per_column else 1) ** 0.2 * 600).long().clamp(max=599)
    for initial in None, torch.randint(-2, 3, (2, 600, width)).to(dtype):
        actual = results_of(reduce, src, index, initial)
        for column in {0, width - 1}:

            def wide(each, column=column):
                return None if each is None else each[..., column, None].repeat(1, 1, 8)

            expected = results_of(reduce, wide(src), index[..., column * per_column], wide(initial))
            for ours, theirs in zip(actual, expected):
                assert torch.equal(ours[..., column], theirs[..., 0])


@pytest.mark.parametrize("width", [1, 2, 3, 16, 40])
def test_sums_have_the_same_bits_on_any_threads(width, set_threads, isa):
    row, col = (torch.rand(2, 140_000) ** 3 * 2999).long()
    rowptr, value = ops.ind2ptr(row.sort().values, 3000)[5:], torch.randn(140_000)
    src, dense = torch.randn(140_000, width), torch.randn(3000, width, requires_grad=True)
    outcomes = []
    # With the most, the transposed product sorts at every width.
    for threads in 1, 2, 7, 9:
        set_threads(threads)
        with devices.on_cpu():
            product = ops.spmm(rowptr, col, value, dense, "mean")
            gradient = torch.autograd.grad(product, dense, src[: len(product)])[0]
            outcomes.append(torch.cat([gradient, ops.scatter_sum(src, col, 0, dim_size=3000)]))
    assert all(torch.equal(each, outcomes[0]) for each in outcomes)


def test_gathers_copy_rows_of_every_size():
    sizes = torch.randint(20, (40,)) * torch.randint(2, (40,))
    index, indptr = torch.repeat_interleave(sizes), torch.cat([tensor([0]), sizes.cumsum(0)])
    for width in range(1, 132):
        src = torch.randint(1, 256, (2, 40, width), dtype=torch.uint8)
        assert torch.equal(ops.gather_coo(src, index[None]), src[:, index])
        assert torch.equal(
            torch.ops.opwheel._gather(src, index.flip(0), 1, None, False), src[:, index.flip(0)]
        )
        out = torch.zeros(2, len(index) + 12, width, dtype=torch.uint8)
        ops.gather_csr(src, indptr[None] + 3, out)
        assert torch.equal(out, torch.nn.functional.pad(src[:, index], (0, 0, 3, 9)))


@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_bad_index_is_found_at_any_position(is_sorted, isa):
    index = torch.arange(1100) if is_sorted else torch.randperm(1100)
    for position in *range(40), *range(510, 516), *range(1020, 1100):
        for value in -1, 1100:
            with pytest.raises(RuntimeError, match=f"holds {value} at position {position}"):
                ops.scatter_sum(index, index.index_fill(0, tensor(position), value), dim_size=1100)
