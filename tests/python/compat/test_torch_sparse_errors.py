"""Bad input to the stand-in gives an error that names the function, the argument and the value."""

import re

import pytest
import torch
import torch_sparse
from torch_sparse import SparseTensor, cat

T = torch.tensor
A = SparseTensor.from_dense(T([[1, 0, 2], [0, 3, 0]]))
INDEX, ONE = T([[0], [3]]), T([1.0])

REFUSALS = {
    "SparseTensor: col is required": lambda: SparseTensor(row=T([0])),
    "row must not be negative, but holds -1": lambda: SparseTensor(T([-1]), col=T([0])),
    "col holds 3, but the size is 3": lambda: SparseTensor.from_edge_index(INDEX, None, (3, 3)),
    "must not be negative, but is -1": lambda: SparseTensor.eye(-1),
    "col must be int64, but is torch.float32": lambda: SparseTensor(T([0]), col=ONE),
    "row must have the shape [1], but is [2]": lambda: SparseTensor(T([0, 0]), col=T([0])),
    "rowptr must run from 0 to 1, but runs from 0 to 2": lambda: SparseTensor(
        rowptr=T([0, 2]), col=T([0]), is_sorted=True
    ),
    "rowptr must be sorted, but falls from 2 to 1": lambda: SparseTensor(
        None, T([0, 2, 1]), T([0])
    ),
    "rowptr does not fit row at position 1": lambda: SparseTensor(T([1]), T([0, 1, 1]), T([0])),
    "edge_index must have the shape [2, E], but is [3, 2]": lambda: SparseTensor.from_edge_index(
        torch.zeros(3, 2).long()
    ),
    "the indices of mat must have the shape [2, E]": lambda: (
        SparseTensor.from_torch_sparse_coo_tensor(torch.ones(2, 2, 2).to_sparse())
    ),
    "set_value: value must have a row for each of the 3": lambda: A.set_value(torch.ones(4), "csc"),
    "value is on meta, but the matrix is on cpu": lambda: A.set_value(
        torch.ones(3, device="meta"), "coo"
    ),
    "layout must be coo, csr or csc, but is 'bsr'": lambda: A.set_value(torch.ones(3), "bsr"),
    "sparse_resize: col holds 2, but the size is 2": lambda: A.sparse_resize((2, 2)),
    "sparse_resize: row holds 1, but the size is 1": lambda: A.sparse_resize((1, 3)),
    "are 4 and -1, which do not fit a matrix of 2 by 3": lambda: A.sparse_reshape(4, -1),
    "places overflow int64": lambda: A.sparse_resize((2**40, 2**40)).sparse_reshape(-1, 2**41),
    "narrow: start and length are 2 and 2, but the size is 3": lambda: A.narrow(1, 2, 2),
    "narrow: start and length are -3 and 1": lambda: A[-3],
    "__narrow_diag__: col - start[1] holds 2": lambda: A.__narrow_diag__((0, 0), (1, 1)),
    "index_select: idx holds -3, but the size is 2": lambda: A[T([-3])],
    "index_select: dim must be in [-2, 1], but is -3": lambda: A.index_select(-3, T([0])),
    "index_select: idx must be int64, but is torch.float32": lambda: A[ONE],
    "index_select_nnz: idx holds 3, but the size is 3": lambda: A.index_select_nnz(T([3]), "coo"),
    "masked_select: mask must have the shape [3], but is [1]": lambda: A[:, [True]],
    "masked_select_nnz: mask must be bool": lambda: A.masked_select_nnz(T([0, 1, 1]), "coo"),
    "None is no index": lambda: A[None],
    "the index (0, 0, 0) does not fit [2, 3]": lambda: A[0, 0, 0],
    "permute: src must be square, but is [2, 3]": lambda: A.permute(T([0, 1])),
    "set_diag: values must fit the shape [2], but is [3]": lambda: A.set_diag(T([1, 2, 3])),
    "mul: other must be [2, 1, ...] or [1, 3, ...], but is [3]": lambda: A * torch.ones(3),
    "add_nnz: other must have a row for each of the 3": lambda: A.add_nnz(T([1, 2]), "coo"),
    "mul_: values of torch.int64": lambda: A.mul_(torch.ones(2, 1)),
    "but are [2, 3] and [2, 3]": lambda: A @ A,
    "matmul: other must be a Tensor or SparseTensor, but is 2": lambda: A @ 2,
    "sum: dim must be in [-2, 1], but is 2": lambda: A.sum(2),
    "cat: tensors must not be empty": lambda: cat([], 0),
    "cat: dim must be a number or (0, 1), but is (0, 2)": lambda: cat([A], (0, 2)),
    "tensors[1] must have the first's entries": lambda: cat(
        [x.set_value(torch.ones(3, 1), "coo") for x in (A, A[[1, 0]])], 2
    ),
    "coalesce: index[1] holds 3, but the size is 3": lambda: torch_sparse.coalesce(
        INDEX, ONE, 3, 3
    ),
    "to_torch_sparse: index[1] holds 3": lambda: torch_sparse.to_torch_sparse(INDEX, ONE, 3, 3),
    "spmm: matrix must be [..., 4, K], but is [3, 1]": lambda: torch_sparse.spmm(
        INDEX, ONE, 1, 4, torch.ones(3, 1)
    ),
    "sample: row 3 of src has no entry to draw": lambda: A.sparse_resize((4, 3)).sample(1),
    "partition: src must be square": lambda: A.partition(2),
    "partition: node_weight must be None": lambda: A[:, :2].partition(
        2, node_weight=torch.ones(2), balance_edge=True
    ),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal(message):
    with pytest.raises(ValueError, match=re.escape(message)) as caught:
        REFUSALS[message]()
    for upstream_type in AssertionError, IndexError, RuntimeError:
        assert isinstance(caught.value, upstream_type)


def test_rows_that_are_only_said_to_be_sorted_give_no_product():
    a = SparseTensor(T([1, 0]), None, T([0, 1]), is_sorted=True)
    with pytest.raises(RuntimeError, match="sorted"):
        a @ torch.ones(2, 1)
