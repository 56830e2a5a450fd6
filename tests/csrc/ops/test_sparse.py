"""Corner cases of the sparse products, with the right values written out."""

import math

import pytest
import torch
from torch import tensor

from opwheel import ops
from support.torchscript import trace

NAN, INF = math.nan, math.inf


def test_spmm_mean_divides_by_the_count_of_entries():
    product = ops.spmm(tensor([0, 2]), tensor([0, 0]), tensor([1.0, 5]), torch.ones(1, 1), "mean")
    assert product.item() == 3


def test_spspmm_by_hand():
    a, b = (tensor([0, 2, 3]), tensor([0, 1, 1])), (tensor([0, 2, 3]), tensor([2**40, 0, 0]))
    rowptr, col, value = ops.spspmm_sum(*a, None, *b, None, 2**50)
    assert (rowptr.tolist(), col.tolist(), value) == ([0, 2, 3], [0, 2**40, 0], None)
    # The two terms of the first entry cancel.
    product = ops.spspmm_sum(*a, None, *b, tensor([5.0, 2, -2]), 2**50)
    assert [each.tolist() for each in product] == [[0, 1, 2], [2**40, 0], [5, -2]]


@pytest.mark.parametrize("with_values", [True, False])
def test_spspmm_can_be_traced(with_values):
    def square(rowptr, col, value):
        value = value if with_values else None
        product = ops.spspmm_sum(rowptr, col, value, rowptr, col, value, 2)
        return tuple(each for each in product if each is not None)

    traced = trace(square, (tensor([0, 1, 1]), tensor([0]), torch.ones(1)))
    product = traced(tensor([0, 2, 3]), tensor([0, 1, 1]), tensor([1.0, 2, 3]))
    expected = [[0, 2, 3], [0, 1, 1], [1, 8, 9]]
    assert [each.tolist() for each in product] == expected[: 2 + with_values]


def test_many_entries_at_one_place_keep_adding_up():
    sparse = ops.sparse_coo_tensor(torch.zeros(2, 50_000).long(), torch.full([50_000], 0.1), (1, 1))
    assert ops.generalized_spmm(sparse, torch.ones(1, 1)).item() == 5000


def test_rspmm_by_hand():
    sparse = ops.sparse_coo_tensor(
        tensor([[0, 0, 1], [0, 1, 0], [0, 0, 0]]), torch.ones(3), (2, 2, 1)
    )
    relation, input = tensor([[2.0]]), tensor([[1.0], [3]])
    assert ops.generalized_rspmm(sparse, relation, input).tolist() == [[8], [2]]
    assert ops.generalized_rspmm(sparse * 2, relation, input, "max", "add").tolist() == [[10], [6]]
    assert ops.generalized_rspmm(sparse, relation, input, "min").tolist() == [[2], [2]]


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("reduce, sign", [("sum", 0), ("min", 1), ("max", -1)])
def test_empty_row_holds_the_finite_limit(dtype, reduce, sign):
    op = getattr(torch.ops.opwheel, f"generalized_spmm_{reduce}")
    result = op(tensor([[1], [0]]), torch.ones(1, dtype=dtype), torch.ones(1, 20, dtype=dtype), 3)
    limit = sign * torch.finfo(dtype).max
    assert result.tolist() == [[limit] * 20, [1] * 20, [limit] * 20]


def test_every_tie_takes_the_whole_gradient():
    values, input = (
        tensor([2.0, 3, 1], requires_grad=True),
        tensor([[3.0], [2], [NAN]], requires_grad=True),
    )
    sparse = ops.sparse_coo_tensor(tensor([[0, 0, 0], [0, 1, 2]]), values, (1, 3))
    result = ops.generalized_spmm(sparse, input, "max")
    result.backward(torch.ones(1, 1))
    assert (result.item(), values.grad.tolist(), input.grad.tolist()) == (
        6,
        [3, 2, 0],
        [[2], [3], [0]],
    )


def test_entries_at_one_place_are_added_first():
    sparse = ops.sparse_coo_tensor(tensor([[0, 0], [0, 0]]), tensor([1.0, 2]), (1, 1))
    assert ops.generalized_spmm(sparse, tensor([[10.0]]), "max", "add").item() == 13


def test_sparse_coo_tensor_neither_checks_nor_copies():
    indices, values = tensor([[0], [7]]), torch.ones(1)
    sparse = ops.sparse_coo_tensor(indices, values, (1, 2))
    assert sparse._indices().data_ptr() == indices.data_ptr()
    assert sparse._values().data_ptr() == values.data_ptr()


@pytest.mark.parametrize("columns, bad", [([-1, 1], -1), ([2, 5], 5), ([2, -1], -1), ([3], 3)])
@pytest.mark.parametrize("is_marked_coalesced", [False, True])
def test_unchecked_index_is_caught_on_use(columns, bad, is_marked_coalesced):
    indices = tensor([[1, 0][: len(columns)], columns])
    sparse = ops.sparse_coo_tensor(indices, torch.ones(len(columns)), (3, 3))
    with pytest.raises(
        (RuntimeError, ValueError), match=f"opwheel::generalized_spmm.* holds .*{bad}"
    ):
        ops.generalized_spmm(sparse._coalesced_(is_marked_coalesced), torch.ones(3, 1))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_16_bit_entries_at_one_place_add_up_in_float32(dtype):
    sparse = ops.sparse_coo_tensor(
        torch.zeros(2, 4096).long(), torch.ones(4096, dtype=dtype), (1, 1)
    )
    assert ops.generalized_spmm(sparse, torch.ones(1, 1, dtype=dtype)).item() == 4096


@pytest.mark.parametrize(
    "changes, pattern",
    [
        (dict(sum="mean"), "sum must be add, min or max, but is 'mean'"),
        (dict(mul="div"), "mul must be mul or add, but is 'div'"),
        (dict(sparse=torch.eye(2)), "sparse must be a sparse COO tensor"),
        (dict(input=torch.ones(3, 1)), r"sparse has shape \[2, 2\], but .* need \[3\]"),
    ],
)
def test_bad_arguments(changes, pattern):
    with pytest.raises(ValueError, match=f"opwheel::generalized_spmm: {pattern}"):
        ops.generalized_spmm(
            **{"sparse": torch.eye(2).to_sparse(), "input": torch.eye(2), **changes}
        )
