"""The stand-in's methods against dense references."""

import itertools

import numpy as np
import pytest
import torch
import torch_sparse
from torch_sparse import SparseTensor, cat

from .matrices import STATES, check, counts, dense, draw, entries, every_kind

T = torch.tensor
NUMBERS = "plain", "numbers"


def per_place(matrix, factor):
    """`factor`, [M, N], shaped to broadcast with the dense twin."""
    return factor.view(*factor.shape, *[1] * (matrix.dim() - 2))


@every_kind
def test_formats(kind):
    a = draw(kind)
    expected = dense(a)
    check(a.t(), expected.transpose(0, 1))
    check(a.t().t(), expected)
    check(a.clone(), expected)
    assert torch.equal(a.to_dense(torch.float64), expected if a.has_value() else expected.sign())
    check(SparseTensor.from_dense(expected), expected)
    check(SparseTensor.from_torch_sparse_coo_tensor(a.to_torch_sparse_coo_tensor()), expected)
    colptr, row, value = a.csc()
    check(SparseTensor(None, colptr, row, value, (7, 6)), expected.transpose(0, 1))
    assert entries(a.set_value(value, "csc")) == entries(a)
    if a.dim() == 2:
        check(SparseTensor.from_torch_sparse_csr_tensor(a.to_torch_sparse_csr_tensor()), expected)


@every_kind
def test_sizes_change(kind):
    a = draw(kind)
    expected = dense(a)
    check(a.sparse_reshape(-1, 2), expected.reshape(21, 2, *expected.shape[2:]))
    larger = expected.new_zeros(8, 9, *expected.shape[2:])
    larger[:6, :7] = expected
    check(a.sparse_resize((8, 9)), larger)
    check(a.sparse_resize((8, 9)).fill_cache_().sparse_resize((6, 7)), expected)


@every_kind
def test_selections(kind):
    a = draw(kind)
    expected = dense(a)
    for dim, size in enumerate(a.sizes()):
        idx, mask = T([-1, 0, 2, 1, 0, -size]), torch.arange(size) % 3 != 0
        check(a.index_select(dim, idx), expected.index_select(dim, idx % size))
        check(a.index_select(dim - a.dim(), idx[:0]), expected.narrow(dim, 0, 0))
        check(a.masked_select(dim, mask), expected.index_select(dim, mask.nonzero()[:, 0]))
        check(a.select(dim, -1), expected.narrow(dim, size - 1, 1))
        for start, length in (1, 2), (0, size), (size, 0):
            check(a.narrow(dim, start, length), expected.narrow(dim, start, length))
    square, order = a[:, :6], torch.randperm(6)
    check(square.permute(order), dense(square)[order][:, order])


def test_indexing():
    a = draw(("plain", "vectors"))
    expected = dense(a)
    check(a[1:100, -100:3], expected[1:, :3])
    check(a[::2, ::-1], expected[::2].flip(1))
    check(a[4:2], expected[4:2])
    check(a[..., np.int64(1)], expected[..., 1:2])
    check(a[T(3), ..., [2, 0]], expected[3:4, :, [2, 0]])
    check(a[np.array([5, 0], np.int32), [True, False] * 3 + [True]], expected[[5, 0], ::2])
    check(a[list(np.arange(6) % 2 == 0)], expected[::2])
    check(a[list(np.array([1, 0] * 3, np.uint8))], expected[::2])
    check(a[[]], expected[:0])
    assert len(list(a)) == 6


@every_kind
@pytest.mark.parametrize("layout", ["coo", "csc"])
def test_entries_are_picked_and_changed_in_their_layout(kind, layout):
    a = draw(kind)
    count = a.nnz()
    place = a.storage.csc2csr() if layout == "csc" else torch.arange(count)
    value = a.storage.value() if a.has_value() else torch.ones(count).double()
    by_entry = [count] + [1] * (value.dim() - 1)
    idx, other = torch.randperm(count)[: count // 2], torch.arange(count).double().view(by_entry)
    mask = torch.zeros(count, dtype=torch.bool).index_fill(0, idx, True)
    kept = dense(a.set_value(value * mask[place].view(by_entry), "coo"))
    check(a.index_select_nnz(idx, layout), kept)
    check(a.masked_select_nnz(mask, layout), kept)
    for name, result in ("add", value + other[place]), ("mul", value * other[place]):
        expected = dense(a.set_value(result, "coo"))
        check(getattr(a, f"{name}_nnz")(other, layout), expected)
        changed = a.clone()
        assert getattr(changed, f"{name}_nnz_")(other, layout) is changed
        check(changed, expected)
    check(a.mul_nnz(T(2.0), layout), 2 * dense(a))


@every_kind
def test_rows_and_columns_are_added_and_multiplied(kind):
    a = draw(kind)
    for other in torch.arange(6.0).view(6, 1), torch.arange(7.0).view(1, 7):
        product = dense(a) * per_place(a, other)
        total = dense(a) + per_place(a, counts(a) * other)
        check(a * other, product)
        check(other * a, product)
        check(a.clone().mul_(other), product)
        check(other + a, total)
        check(a.clone().add_(other), total)


def test_numbers_times_vectors_line_up_by_entry():
    a = SparseTensor.eye(3).set_value(T([1.0, 2, 3]), "coo")
    assert (a * torch.ones(3, 1, 3)).storage.value().tolist() == [[1] * 3, [2] * 3, [3] * 3]
    assert a.mul_nnz(torch.ones(3, 1), "coo").sizes() == [3, 3, 1]


def test_fractions_are_not_cut_off():
    whole, half = SparseTensor.eye(2, dtype=torch.int64), torch.full((2, 1), 0.5)
    assert (whole * half).get_diag().tolist() == [0.5, 0.5]
    assert whole.add_nnz(half[:, 0], "coo").get_diag().tolist() == [1.5, 1.5]
    assert whole.fill_diag(0.5).get_diag().tolist() == [0.5, 0.5]
    assert whole.fill_diag(2.0).dtype() == torch.int64
    assert ((whole * half) @ T([[1], [3]])).tolist() == [[0.5], [1.5]]
    assert (whole.half() * half).dtype() == torch.float16
    assert (whole.double() @ half).dtype == torch.float32


@every_kind
def test_two_matrices_are_added_and_multiplied(kind):
    a, b = draw(kind), draw(("repeats", kind[1]))
    finish = (lambda x: x) if a.has_value() else torch.sign
    check(a + b, finish(dense(a) + dense(b)))
    check(a * b, finish(dense(a) * dense(b)))
    check(b * a, finish(dense(a) * dense(b)))


def test_a_pattern_beside_values_counts_as_ones():
    a, b = draw(NUMBERS), draw(("plain", "pattern"))
    check(a + b, dense(a) + dense(b))
    check(b * a, dense(a) * dense(b))
    check(cat([b, a], 0), torch.cat([dense(b), dense(a)]))
    check(b.fill_diag(2.0), dense(b).fill_diagonal_(2))
    assert not b.fill_diag(1.0).has_value()


@every_kind
@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])
def test_reductions(kind, reduce):
    a = draw(kind)
    row, col, value = a.copy().coo()
    value = torch.ones(a.nnz()) if value is None else value
    of = {"sum": torch.sum, "mean": torch.mean, "min": torch.amin, "max": torch.amax}[reduce]
    zero = value.sum(0) * 0

    def by(index, size):
        groups = [value[index == i] for i in range(size)]
        return torch.stack([of(group, 0) if len(group) else zero for group in groups])

    torch.testing.assert_close(getattr(a, reduce)(0), by(col, 7))
    torch.testing.assert_close(getattr(a, reduce)(1), by(row, 6))
    if a.nnz():
        torch.testing.assert_close(getattr(a, reduce)(), of(value))
    if a.dim() > 2:
        torch.testing.assert_close(getattr(a, reduce)(-1), of(value, 1))
    merged = a.coalesce(reduce)
    assert merged.is_coalesced()
    assert a.is_coalesced() == (kind[0] not in ("repeats", "unsorted columns"))
    if a.has_value():
        torch.testing.assert_close(dense(merged).flatten(0, 1), by(row * 7 + col, 42))
    check(merged.set_value(None), counts(a).sign())


@every_kind
def test_diagonals(kind):
    a = draw(kind)
    assert torch.equal(a.get_diag().double(), a.to_dense().double()[range(6), range(6)])
    for k in 0, 1, -2, 6, 7, -100:
        on = per_place(a, torch.arange(7) - torch.arange(6)[:, None] == k)
        rest = dense(a) * ~on
        check(a.remove_diag(k), rest)
        check(a.set_diag(k=k), rest + on)
        check(a.fill_diag(2.5, k), rest + 2.5 * on)
        values = torch.rand(int(on.sum()), *a.sizes()[2:]).double()
        rest[on.view(6, 7)] = values
        check(a.set_diag(values, k), rest)


@every_kind
def test_symmetry_and_equality(kind):
    a = draw(kind)
    both = a.to_symmetric()
    square = dense(a.sparse_resize((7, 7)))
    expected = square + square.transpose(0, 1)
    check(both, expected if a.has_value() else expected.sign())
    assert both.is_symmetric()
    assert not a.is_symmetric()
    assert a.sparse_resize((7, 7)).is_symmetric() == (kind[0] == "empty")
    assert a == a.t().t()
    assert a != a.sparse_resize((7, 7))
    assert a != (a.set_value(None) if a.has_value() else a.fill_value(1.0))
    assert a != "a"


@every_kind
def test_cat(kind):
    parts = [draw(kind), draw(("plain", kind[1]), 4, 3), draw(kind, 3, 9)]
    for group in parts, parts[::2], parts[:1]:
        for dims in (0,), (1,), (0, 1):
            joined = cat(group, dims if len(dims) == 2 else dims[0])
            sizes = [(sum if d in dims else max)(x.size(d) for x in group) for d in (0, 1)]
            expected, at = torch.zeros(sizes + group[0].sizes()[2:]), [0, 0]
            for x in group:
                expected[at[0] : at[0] + x.size(0), at[1] : at[1] + x.size(1)] = dense(x)
                if len(dims) == 2:
                    check(joined.__narrow_diag__(tuple(at), x.sparse_sizes()), dense(x))
                at = [at[d] + x.size(d) * (d in dims) for d in (0, 1)]
            check(joined, expected)
    if parts[0].dim() > 2:
        check(cat(parts[:1] * 2, -1), dense(parts[0]).repeat(1, 1, 2))


def test_cat_of_large_matrices():
    block = torch.rand(50, 60) + 1
    joined = cat([SparseTensor.from_dense(block).fill_cache_()] * 2, (0, 1))
    assert torch.equal(joined.to_dense(), torch.block_diag(block, block))
    assert torch.equal(joined.t().to_dense(), torch.block_diag(block, block).t())


@pytest.mark.parametrize(
    "kind", list(itertools.product(STATES, ["pattern", "numbers"])), ids="-".join
)
def test_products(kind):
    a, x = draw(kind), torch.randn(2, 7, 3).double()
    torch.testing.assert_close(a @ x, dense(a) @ x)
    degree = counts(a).sum(1, keepdim=True).clamp(min=1)
    torch.testing.assert_close(a.matmul(x, "mean"), dense(a) @ x / degree)
    row, col, value = a.coo()
    terms = x[0, col] * (1 if value is None else value[:, None])
    largest = [terms[row == i].amax(0) if i in row else x.new_zeros(3) for i in range(6)]
    torch.testing.assert_close(a.spmm(x[0], "max"), torch.stack(largest))
    for b in draw(kind, 7, 5), draw(NUMBERS, 7, 5):
        product, expected = a @ b, dense(a) @ dense(b)
        check(product, expected if b.has_value() else expected.sign())
        check(product.set_value(None), (counts(a) @ counts(b)).sign())


def test_a_product_keeps_an_entry_that_cancels_and_its_gradient():
    a = SparseTensor.from_dense(T([[1.0, -1.0]]))
    b = SparseTensor.from_dense(T([[2.0, 1.0], [2.0, 0.0]]))
    assert entries(a @ b) == [[0, 0], [0, 1], [0, 1]]
    (a.requires_grad_() @ b).sum().backward()
    assert a.storage.value().grad.tolist() == [3, 2]
    turned = b.set_value(b.storage.value() * 1j, "coo")
    assert entries(a.detach() @ turned)[2] == [0, 1j]


def test_gradients():
    a, x = draw(("repeats", "numbers"), 5, 5), torch.randn(5, 2).double().requires_grad_()
    row, col, _ = a.coo()

    def results(value, x):
        b = SparseTensor(col, None, row, value, (5, 5))
        scaled = b.set_diag(x[:, 0]) * x[:, 1:] + b.t()[:, [1, 1, 0, 4]]
        joined = cat([scaled.to_symmetric("mean"), b @ b, (b * b)[1:]], 0)
        return joined @ x, joined.sum(0), b.to_dense(), b.get_diag()

    value = torch.randn(a.nnz()).double().requires_grad_()
    assert torch.autograd.gradcheck(results, (value, x), fast_mode=True)


@pytest.mark.parametrize("width", [2, 16])
def test_functions_of_an_index(width):
    index, value = torch.randint(0, 4, (2, 20)), torch.randint(1, 5, (20,)).double()
    expected = torch.sparse_coo_tensor(index, value, (4, 5)).to_dense()

    def of(pair, *sizes):
        out = SparseTensor.from_edge_index(*pair, sizes, is_sorted=True)
        assert out.is_coalesced()
        return dense(out)

    assert torch.equal(of(torch_sparse.coalesce(index, value, 4, 5), 4, 5), expected)
    assert torch.equal(of(torch_sparse.transpose(index, value, 4, 5), 5, 4), expected.t())
    assert torch.equal(torch_sparse.transpose(index, value, 4, 5, False)[0], index.flip(0))
    assert torch.equal(of(torch_sparse.spadd(index, value, index, value, 4, 5), 4, 5), 2 * expected)
    product = torch_sparse.spspmm(index, value, index.flip(0), value, 4, 5, 4)
    assert torch.equal(of(product, 4, 4), expected @ expected.t())
    back = torch_sparse.from_torch_sparse(torch_sparse.to_torch_sparse(index, value, 4, 5))
    assert torch.equal(of(back, 4, 5), expected)
    assert torch.equal(of(torch_sparse.eye(3), 3, 3), torch.eye(3).double())
    x = torch.randn(2, 5, width)
    torch.testing.assert_close(torch_sparse.spmm(index, value, 4, 5, x), expected @ x.double())


def test_huge_sizes_cost_nothing_and_do_not_overflow():
    big = 2**62
    last = big - 1
    row, col, value = T([last, 4, 0, last]), T([4, last, last, 4]), T([1, 2, 3, 4])
    a = SparseTensor(row, None, col, value, (big, big)).coalesce()
    assert entries(a) == [[0, 4, last], [last, last, 4], [3, 2, 5]]
    assert entries(a.t()) == [[4, last, last], [last, 0, 4], [5, 3, 2]]
    assert entries(a.to_symmetric()) == [[0, 4, last, last], [last, last, 0, 4], [3, 7, 3, 7]]
    assert entries(a * a.t()) == [[4, last], [last, 4], [10, 10]]
    assert entries(a @ a) == [[0, 4, last], [4, 4, last], [15, 10, 10]]
    assert entries(a[T([-1, 4]), T([last, 4])]) == [[0, 1], [1, 0], [5, 2]]
    assert entries(a[4:, 5:]) == [[0], [last - 5], [2]]
    assert a + a == a.mul_nnz(T(2), "coo")
    assert a.density() == 3 / 2**124


def test_statistics_and_repr():
    a = SparseTensor.from_dense(T([[1.0, 0, 0, 2], [0, 3, 4, 0]]))
    assert (a.numel(), a.sparsity(), a.avg_row_length(), a.avg_col_length()) == (4, 0.5, 2, 1)
    assert (a.bandwidth(), a.avg_bandwidth(), a.bandwidth_proportion(1)) == (3, 1, 0.75)
    assert repr(a).splitlines()[2:] == [
        "             val=tensor([1., 2., 3., 4.]),",
        "             size=(2, 4), nnz=4, density=50.00%)",
    ]


def test_sizes_and_indices_of_other_types():
    a = SparseTensor.from_edge_index(T([[1], [0]]).int(), None, [T(3), np.int64(2)])
    assert [type(size) for size in a.sizes()] == [int, int]
    check(a, T([[0, 0], [1, 0], [0, 0]]))
    assert SparseTensor(row=T([1]), col=T([4]), sparse_sizes=(3, None)).sizes() == [3, 5]
    assert torch_sparse.SparseStorage.empty().sparse_sizes() == (0, 0)


def test_a_missing_layout_warns():
    with pytest.warns(UserWarning, match="'coo' is assumed"):
        assert SparseTensor.eye(1).set_value(T([2])).sum() == 2
