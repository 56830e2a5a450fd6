"""scatter, softmax and the sparse products keep PyTorch Geometric's conventions."""

import math

import pytest
import torch
from torch_geometric import Index
from torch_geometric.utils import scatter, softmax, spmm

from .compare import (
    EDGES,
    NODES,
    SPARSE_PRODUCTS,
    assert_unchanged,
    edges,
    features,
    in_form,
    weights,
    with_gradients,
)

SHAPES = [((EDGES, 5), 0), ((EDGES, 2, 3), 0), ((3, EDGES, 2), -2), ((1, EDGES), 1)]


def members(*shape):
    return torch.randint(-2, 3, shape).double().requires_grad_()


@pytest.mark.parametrize("reduce", ["sum", "add", "mean", "min", "max", "amin", "amax"])
@pytest.mark.parametrize("shape, dim", SHAPES)
@pytest.mark.parametrize("size", [None, NODES + 2])
def test_scatter(reduce, shape, dim, size):
    src, index = members(*shape), edges()[1]
    assert assert_unchanged(
        with_gradients(lambda: scatter(src, index, dim, size, reduce), [src], 2)
    )


@pytest.mark.parametrize("dtype", [torch.int64, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("reduce", ["mean", "max", "mul", "any"])
def test_scatter_of_other_dtypes_is_left_alone(dtype, reduce):
    src, index = members(EDGES, 5).detach().to(dtype), edges()[1]
    assert not assert_unchanged(lambda: scatter(src, index, reduce=reduce), rtol=0, atol=0)


def test_scatter_by_an_index_that_is_broadcast():
    src = members(EDGES, 5)
    assert_unchanged(lambda: scatter(src, torch.tensor([2]), 0, 4, "sum"))


def test_scatter_by_an_index_of_its_own_class():
    src, index = members(EDGES, 5), Index(edges()[1], dim_size=NODES)
    assert assert_unchanged(lambda: scatter(src=src, index=index, reduce="mean"))


@pytest.mark.parametrize("shape, dim", [((EDGES,), 0), *SHAPES])
@pytest.mark.parametrize("by_pointers", [False, True])
def test_softmax(shape, dim, by_pointers):
    src, index = members(*shape), edges()[1]
    ptr = torch.searchsorted(index.sort().values, torch.arange(NODES + 1)) if by_pointers else None
    reached = assert_unchanged(with_gradients(lambda: softmax(src, index, ptr, dim=dim), [src], 2))
    assert ("softmax_csr" if by_pointers else "edge_softmax") in reached


@pytest.mark.parametrize("by_pointers", [False, True])
def test_softmax_of_nan_and_infinity(by_pointers):
    inf = math.inf
    src = torch.tensor([inf, 1, -inf, 0, math.nan, 1, -inf, -inf, inf, -inf]).repeat(2, 1).T
    index = torch.tensor([0, 0, 1, 1, 2, 2, 3, 3, 4, 5])
    ptr = torch.searchsorted(index, torch.arange(7)) if by_pointers else None
    assert_unchanged(lambda: softmax(src, index, ptr))


@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])
@pytest.mark.parametrize("learned", [False, True])
def test_spmm_with_values(reduce, learned):
    x, value = features(), weights().detach().requires_grad_(learned)
    matrix = in_form("SparseTensor", edges()).set_value(value, layout="coo")
    reached = assert_unchanged(with_gradients(lambda: spmm(matrix, x, reduce), [x, value]))
    assert reached & SPARSE_PRODUCTS


@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])
@pytest.mark.parametrize("learned", [False, True])
@pytest.mark.parametrize("transpose", [False, True])
def test_the_product_of_an_edge_index(reduce, learned, transpose):
    x, value = features(), weights().detach().requires_grad_(learned)
    matrix = in_form("EdgeIndex", edges()).sort_by("col" if transpose else "row")[0]

    def call():
        return matrix.matmul(x, value, reduce=reduce, transpose=transpose)

    assert assert_unchanged(with_gradients(call, [x, value]))


@pytest.mark.parametrize("call", [scatter, softmax])
def test_the_argument_and_the_result_may_be_written_to(call):
    leaf, index = members(EDGES, 5), edges()[1]

    def work():
        src = leaf * 2
        out = call(src, index)
        return out.mul_(3), src.add_(1)

    assert assert_unchanged(with_gradients(work, [leaf]))
