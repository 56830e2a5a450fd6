"""Sparse matrices in each state that the methods must take, with dense twins."""

import itertools

import pytest
import torch
from torch_sparse import SparseTensor

STATES = ["plain", "cached", "pointers", "unsorted columns", "repeats", "empty"]
FEATURES = {"pattern": None, "numbers": (), "vectors": (3,)}
KINDS = list(itertools.product(STATES, FEATURES))

every_kind = pytest.mark.parametrize("kind", KINDS, ids="-".join)


def draw(kind, rows=6, columns=7):
    """A matrix of small integers as float64, in which a row and a column are empty."""
    state, features = kind[0], FEATURES[kind[1]]
    taken = torch.rand(rows, columns) < (0 if state == "empty" else 0.6)
    taken[2], taken[:, 1] = False, False
    row, col = taken.nonzero().t()
    if state == "repeats":
        row, col = torch.cat([row, row[::2]]), torch.cat([col, col[::2]])
    order = torch.randperm(len(row))
    if state == "unsorted columns":
        order = order[row[order].sort(stable=True)[1]]
    row, col = row[order], col[order]
    value = None if features is None else torch.randint(-4, 5, (len(row), *features)).double()
    sizes = rows, columns
    out = SparseTensor(row, None, col, value, sizes, is_sorted=state == "unsorted columns")
    if state == "pointers":
        return SparseTensor(None, *out.csr(), sizes, is_sorted=True)
    return out.fill_cache_() if state == "cached" else out


def dense(matrix):
    """Entry by entry, and without filling a cache of `matrix`. A pattern's entries count as 1."""
    row, col, value = matrix.copy().coo()
    out = torch.zeros(matrix.sizes(), dtype=torch.float64)
    for i in range(len(row)):
        out[row[i], col[i]] += 1 if value is None else value[i]
    return out


def counts(matrix):
    return dense(matrix.set_value(None))


def check(matrix, expected):
    """Also that whatever it has cached is true."""
    row, col, _ = matrix.copy().coo()
    storage = matrix.storage
    assert matrix.sizes() == list(expected.shape)
    assert torch.equal(dense(matrix), expected.double())
    assert torch.equal(row, row.sort()[0])
    for index, size, count, ptr in [
        (row, matrix.size(0), storage.rowcount(), storage.rowptr()),
        (col, matrix.size(1), storage.colcount(), storage.colptr()),
    ]:
        assert count.tolist() == [index.tolist().count(i) for i in range(size)]
        assert ptr.tolist() == [0, *count.cumsum(0).tolist()]
    assert torch.equal(col[storage.csr2csc()], col.sort()[0])
    assert storage.csr2csc()[storage.csc2csr()].tolist() == list(range(len(col)))


def entries(matrix):
    return [None if part is None else part.tolist() for part in matrix.coo()]
