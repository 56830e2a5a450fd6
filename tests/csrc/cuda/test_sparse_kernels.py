"""Most numbers here are small and whole, so they tie, and their sums are exact in any order."""

import math

import pytest
import torch

from contract.case import ints, pointers, values
from support.as_on_cpu import assert_as_on_cpu, misaligned

OPS = torch.ops.opwheel
# Hubs around the sizes of a run and a chunk, with empty rows between.
DEGREES = [3, 0, 127, 128, 129, 1, 0, 700, 31, 2]


def whole(dtype, *shape):
    return torch.randint(-3, 4, shape).to(dtype)


def skewed(size, count):
    """A few indices are most of them, and the last is never drawn."""
    return (torch.rand(count) ** 4 * (size - 1)).long()


def matrix(degrees, columns):
    """The pointers leave entries out at both ends."""
    rowptr = pointers(degrees) + 5
    return rowptr, skewed(columns, int(rowptr[-1]) + 7)


@pytest.mark.parametrize(
    "dtype, batches, width",
    [
        (torch.float32, 1, 1),
        (torch.float32, 2, 3),
        (torch.float32, 1, 16),
        (torch.float32, 1, 128),
        (torch.float64, 2, 33),
        (torch.float16, 2, 8),
        (torch.bfloat16, 1, 3),
    ],
)
def test_spmm_and_its_gradients(dtype, batches, width, isa):
    rowptr, col = matrix(DEGREES, 20)
    value, dense = whole(dtype, len(col)), whole(dtype, batches, 20, width)
    grad = whole(dtype, batches, len(DEGREES), width)
    _, arg = assert_as_on_cpu(OPS.spmm_max, rowptr, col, value, dense, exact=True)
    for weights, mean, winners in (None, False, None), (value, True, None), (value, False, arg):
        how = dict(mean=mean, arg=winners, exact=not mean)
        assert_as_on_cpu(OPS._spmm, rowptr, col, weights, dense, **how)
        assert_as_on_cpu(OPS._spmm_transposed, rowptr, col, weights, grad, 20, **how)
        assert_as_on_cpu(OPS._spmm_sampled, rowptr, col, grad, dense, **how)


def test_only_winners_of_their_own_row_count(isa):
    rowptr, col = matrix([2, 0, 3], 4)
    dense, grad = whole(torch.float32, 4, 40), whole(torch.float32, 3, 40)
    dense[0, ::2], grad[0, ::3] = math.nan, math.inf
    arg = torch.randint(-2, len(col) + 2, (3, 40))
    assert_as_on_cpu(OPS._spmm, rowptr, col, None, dense, False, arg, exact=True)
    assert_as_on_cpu(OPS._spmm_transposed, rowptr, col, None, grad, 4, False, arg, exact=True)
    assert_as_on_cpu(OPS._spmm_sampled, rowptr, col, grad, dense, False, arg, exact=True)


def graph(entries, nodes, relations, is_sorted):
    row = skewed(nodes, entries)
    others = [skewed(nodes, entries), skewed(relations, entries)]
    return torch.stack([row.sort().values if is_sorted else row, *others])


@pytest.mark.parametrize("reduce, extreme", [("sum", 0), ("min", -1), ("max", 1)])
@pytest.mark.parametrize(
    "dtype, width, has_relations, add",
    [
        (torch.float32, 1, True, True),
        (torch.float64, 3, False, False),
        (torch.float32, 16, False, True),
        (torch.float16, 132, True, False),
    ],
)
def test_generalized_products(reduce, extreme, dtype, width, has_relations, add, isa):
    indices = graph(900, 12, 3, is_sorted=add)[: 2 + has_relations]
    value, input = whole(dtype, 900), whole(dtype, 12, width)
    relation = whole(dtype, 3, width) if has_relations else None
    if extreme:
        input[1], input[2], value[indices[0] == 5] = math.nan, -extreme * math.inf, math.nan
    op = getattr(OPS, f"generalized_{'r' * has_relations}spmm_{reduce}")
    assert_as_on_cpu(op, indices, value, *[relation] * has_relations, input, 12, add, exact=True)
    arguments = whole(dtype, 12, width), indices, value, relation, input, add, extreme
    assert_as_on_cpu(OPS._generalized_spmm_backward, *arguments, True, True, True, exact=True)


def test_groups_that_hold_runs_of_runs():
    group = torch.arange(4).repeat_interleave(ints(200, 2 * 128**2, 0, 128**2 + 300))
    indices = torch.stack([group, torch.randint(5, group.shape), group])
    operands = [whole(torch.float32, *shape) for shape in [group.shape, (4, 2), (5, 2)]]
    assert_as_on_cpu(OPS.generalized_rspmm_sum, indices, *operands, 4, exact=True)
    arguments = whole(torch.float32, 4, 2), indices, *operands, False, 0
    assert_as_on_cpu(OPS._generalized_spmm_backward, *arguments, False, False, True, exact=True)


def test_alignment_does_not_change_a_sum():
    rowptr, col = matrix([40, 3, 9], 6)
    indices, value = graph(200, 6, 3, is_sorted=False), torch.randn(200)

    def products(grad, relation, input):
        arguments = grad, indices, value, relation, input, False, 0, True, True, True
        return (
            OPS._spmm_sampled(rowptr, col, relation, input, False, None),
            OPS.generalized_rspmm_sum(indices, value, relation, input, 6),
            *OPS._generalized_spmm_backward(*arguments),
        )

    operands = torch.randn(6, 24), torch.randn(3, 24), torch.randn(6, 24)
    for ours, aligned in zip(products(*map(misaligned, operands)), products(*operands)):
        assert torch.equal(ours, aligned)


def factors(dtype, degrees_a, degrees_b, columns):
    a, b = matrix(degrees_a, len(degrees_b)), matrix(degrees_b, columns)
    return *a, whole(dtype, len(a[1])), *b, whole(dtype, len(b[1]))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int64])
def test_spspmm_with_hubs(dtype):
    operands = factors(dtype, DEGREES, [4, 0, 9, 1, 30, 2], 300)
    assert_as_on_cpu(OPS.spspmm_sum, *operands, 300, exact=True)


def test_spspmm_adds_in_the_order_of_the_cpu():
    rowptr_a, col_a, _, rowptr_b, col_b, _ = factors(torch.float32, [300, 0, 9], [5, 7, 2], 6)
    a = rowptr_a, col_a, values(torch.float32, len(col_a))
    b = rowptr_b, col_b, values(torch.float32, len(col_b))
    assert_as_on_cpu(OPS.spspmm_sum, *a, *b, 6, exact=True)


def test_spspmm_in_batches_of_terms():
    """The third row alone has more terms than a batch may."""
    a = pointers([2, 1, 513, 0, 3]), torch.zeros(519).long(), whole(torch.float32, 519)
    b = ints(0, 512), torch.randint(2, [512]), whole(torch.float32, 512)
    assert_as_on_cpu(OPS.spspmm_sum, *a, *b, 2, exact=True)


def test_spspmm_in_batches_of_rows():
    """Columns this large leave room for four rows in a key."""
    *a, rowptr_b, col_b, value_b = factors(torch.float32, [2, 3, 0, 1] * 3 + [4], [3, 5, 2], 8)
    col_b = col_b * 2**57 + 1
    assert_as_on_cpu(OPS.spspmm_sum, *a, rowptr_b, col_b, value_b, 2**60, exact=True)


def test_spspmm_gradients_with_a_hub_in_each_factor():
    """Row 1 of b is long, and so is column 0 of a."""
    a = pointers([1] * 300 + [3]), ints(*[0] * 300, 1, 500, 1), whole(torch.float32, 303)
    rowptr_b, col_b = matrix([2, 600] + [0] * 498 + [3], 50)
    operands = *a, rowptr_b, col_b, whole(torch.float32, len(col_b))
    rowptr, col, value = assert_as_on_cpu(OPS.spspmm_sum, *operands, 50, exact=True)
    grad = whole(torch.float32, len(value))
    assert_as_on_cpu(OPS._spspmm_sum_backward, grad, rowptr, col, *operands, True, True, exact=True)


@pytest.mark.parametrize("offset", [-70, -3, 0, 5, 90])
def test_non_diag_mask_of_many_entries(offset):
    row, col = (torch.rand(60, 80) < 0.4).nonzero().T
    assert_as_on_cpu(OPS.non_diag_mask, row, col, 60, 80, offset)


def test_non_diag_mask_names_the_first_misplaced_entry():
    row, col = torch.arange(400).repeat_interleave(2), ints(0, 400).repeat(400)
    col[[256, 257, 700, 701]] = ints(400, 0, 400, 0)
    with pytest.raises(RuntimeError, match="falls from 400 to 0 at position 257"):
        OPS.non_diag_mask(row, col, 400, 401)


def test_pointers_and_indices_with_hubs():
    ptr = pointers([0, *DEGREES, 0])
    (index,) = assert_as_on_cpu(OPS.ptr2ind, ptr, int(ptr[-1]))
    assert torch.equal(OPS.ind2ptr(index, len(ptr) - 1), ptr)
