"""The ways that the CPU kernels take only for large or dense input, against obvious ones."""

import math

import pytest
import torch
from torch import tensor

from opwheel import ops
from support import devices

pytestmark = pytest.mark.beyond_emulation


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


def rows_of_all_lengths():
    sizes = torch.cat([torch.randint(9, (40,)), tensor([128, 129, 300]), torch.randint(9, (40,))])
    return torch.cat([tensor([0]), sizes.cumsum(0)]), torch.randint(50, (int(sizes.sum()),))


@pytest.mark.parametrize("reduce", ["sum", "mean"])
def test_sums_through_an_index_have_the_bits_of_sums_in_place(reduce, isa):
    rowptr, col = rows_of_all_lengths()
    value = torch.randn(len(col))
    for width in *range(1, 70), 100, 127, 128, 129, 200, 256:
        storage = torch.randn(2 * 50 * width + 1)
        for dense in storage[:-1].view(2, 50, width), storage[1:].view(2, 50, width):
            for weights, terms in (None, dense[:, col]), (value, dense[:, col] * value[:, None]):
                with devices.on_cpu():
                    expected = ops.segment_csr(terms, rowptr[None], reduce=reduce)
                    assert torch.equal(ops.spmm(rowptr, col, weights, dense, reduce), expected)


@pytest.mark.parametrize("reduce, width", [("sum", 1), ("sum", 16), ("mean", 70), ("max", 16)])
def test_spmm_finds_a_bad_column_in_any_row(reduce, width, isa):
    rowptr, col = rows_of_all_lengths()
    # Also in entries that no row has, and where there is no product.
    cases = (rowptr, width), (rowptr[9:-9], width), (rowptr[:1], width), (rowptr, 0)
    for position in *range(0, len(col), 23), len(col) - 1:
        for value in -1, 50, 2**40:
            bad = col.index_fill(0, tensor(position), value)
            for pointers, columns in cases:
                with pytest.raises(RuntimeError, match=f"holds {value} at position {position}"):
                    ops.spmm(pointers, bad, None, torch.ones(50, columns), reduce)
