from functools import partial

import torch

from contract import scatter_references
from contract.case import (
    COMPLEX,
    FLOATS,
    WIDTHS,
    Case,
    dtypes_of,
    gradient_of,
    ints,
    nothing,
    random_pointers,
    values,
)
from contract.hard_groups import BIG, LONG, extreme_rows, tenths, zeros
from support import growing_inputs as grown


def ind2ptr(ind, size):
    return ints(*[int((ind < row).sum()) for row in range(size + 1)])


def ptr2ind(ptr, count):
    return ints(*[int((ptr <= entry).sum()) - 1 for entry in range(count)])


def non_diag_mask(row, col, rows, columns, offset=0):
    entries = [(r, c, c - r != offset) for r, c in zip(row.tolist(), col.tolist())]
    entries += [(r, r + offset, False) for r in range(rows) if 0 <= r + offset < columns]
    return torch.tensor([off_diagonal for _, _, off_diagonal in sorted(entries)], dtype=torch.bool)


def sorted_index(size, count):
    return dict(ind=torch.randint(size, (count,)).sort().values, size=size)


def ind2ptr_samples(_dtype):
    yield dict(ind=ints(0, 0, 2), size=4)
    yield from (sorted_index(size, count) for size, count in [(1, 5), (7, 90), (90, 7), (3, 0)])
    yield dict(ind=ints(), size=0)


def as_pointers(sample):
    return dict(ptr=torch.ops.opwheel.ind2ptr(**sample), count=len(sample["ind"]))


def matrix_without_diagonal(rows, columns, offset):
    row, col = (torch.rand(rows, columns) < 0.4).nonzero().unbind(1)
    keep = col - row != offset
    return dict(row=row[keep], col=col[keep], rows=rows, columns=columns, offset=offset)


def non_diag_mask_samples(_dtype):
    yield dict(row=ints(0, 1, 1), col=ints(2, 0, 2), rows=3, columns=3)
    for rows, columns in (6, 6), (4, 9), (9, 4), (0, 3), (3, 0):
        for offset in 0, 1, -2, 5, -20, 2**63 - 1, -(2**63):
            yield matrix_without_diagonal(rows, columns, offset)


def messages(col, value, dense):
    return dense[..., col, :] if value is None else dense[..., col, :] * value.unsqueeze(-1)


def batched(rowptr, dense):
    return rowptr.reshape([1] * (dense.dim() - 2) + [len(rowptr)])


def spmm(reduce, rowptr, col, value, dense):
    return scatter_references.segment_csr(
        reduce, messages(col, value, dense), batched(rowptr, dense)
    )


def spmm_extreme(largest, **product):
    return spmm("max" if largest else "min", **product)[0]


def spmm_weighted(rowptr, col, value, dense, mean, arg):
    """Differentiable, so that the other two follow from it."""
    if arg is not None:
        return scatter_references.read_winners(messages(col, value, dense), arg, -2)
    entries = torch.arange(len(col))
    in_row = ((rowptr[:-1, None] <= entries) & (entries < rowptr[1:, None])).double()
    if mean:
        in_row = in_row / in_row.sum(1, keepdim=True).clamp(min=1)
    return in_row.to(dense) @ messages(col, value, dense)


def spmm_transposed(rowptr, col, value, src, columns, mean, arg):
    like = src.new_zeros(*src.shape[:-2], columns, src.size(-1))
    return gradient_of(lambda dense: spmm_weighted(rowptr, col, value, dense, mean, arg), like, src)


def spmm_sampled(rowptr, col, src, dense, mean, arg):
    like = src.new_zeros(len(col))
    return gradient_of(lambda value: spmm_weighted(rowptr, col, value, dense, mean, arg), like, src)


def random_product(dtype, rows, entries, *shape, weighted=True):
    return dict(
        rowptr=random_pointers(entries, rows + 1),
        col=torch.randint(max(shape[-2], 1), (entries,)),
        value=values(dtype, entries) if weighted else None,
        dense=values(dtype, *shape),
    )


def spmm_samples(dtype):
    yield dict(random_product(dtype, 3, 4, 5, 2), rowptr=ints(0, 3, 3, 4), col=ints(4, 0, 1, 0))
    for number, width in enumerate(WIDTHS):
        yield random_product(dtype, 6, 25, 9, width, weighted=number % 3 != 0)
    yield random_product(dtype, 4, 9, 2, 3, 5, 19)
    yield random_product(dtype, 4, 9, 2, 5, 3, weighted=False)
    for rows, entries, *shape in (
        (0, 0, 4, 3),
        (3, 0, 4, 3),
        (3, 0, 0, 3),
        (3, 5, 4, 0),
        (3, 5, 0, 4, 3),
    ):
        yield random_product(dtype, rows, entries, *shape)


def large_product():
    return random_product(torch.float32, 3000, 70_000, 2, 2000, 21)


def with_weightings(products):
    for product in products:
        if not product["dense"].is_complex():
            yield dict(product, mean=False, arg=torch.ops.opwheel.spmm_max(**product)[1])
        yield from (dict(product, mean=mean, arg=None) for mean in (False, True))


def like_result(product):
    dense = product["dense"]
    return values(dense.dtype, *dense.shape[:-2], len(product["rowptr"]) - 1, dense.size(-1))


def as_transposed(product):
    sample = dict(product, src=like_result(product), columns=product["dense"].size(-2))
    del sample["dense"]
    return sample


def as_sampled(product):
    sample = dict(product, src=like_result(product))
    del sample["value"]
    return sample


def long_products():
    """A long row, a long column, wide rows and many batches. The last two sum for `value`."""
    for width in 1, 19, 70:
        for rowptr in ints(0, LONG), torch.arange(LONG + 1):
            yield dict(rowptr=rowptr, col=zeros(LONG), value=tenths(LONG), dense=tenths(1, width))
    for shape in (1, 10 * LONG), (LONG, 1, 1):
        yield dict(rowptr=ints(0, 1), col=ints(0), value=tenths(1), dense=tenths(*shape))


def extreme_products(reduce):
    for dense, exact in extreme_rows(reduce):
        yield (
            dict(rowptr=ints(0, len(dense)), col=torch.arange(len(dense)), value=None, dense=dense),
            exact,
        )
    if reduce in ("sum", "mean"):
        value, dense = torch.tensor([4.0, -3]), torch.full((1, 1), BIG)
        exact = BIG if reduce == "sum" else BIG / 2
        yield dict(rowptr=ints(0, 2), col=ints(0, 0), value=value, dense=dense), [[[exact]]]


def extreme_weighted():
    return [(dict(each, mean=False, arg=None), exact) for each, exact in extreme_products("sum")]


def extreme_transposed():
    for src, exact in extreme_rows("sum"):
        rows = torch.arange(len(src) + 1)
        sample = dict(rowptr=rows, col=zeros(len(src)), value=None, src=src, columns=1, mean=False)
        if src.is_floating_point():
            yield dict(sample, arg=None), exact
        if src.dtype == torch.float32:
            yield dict(sample, arg=rows[:-1, None].expand_as(src)), exact


def extreme_sampled():
    src, dense = torch.tensor([[4.0, -3]]), torch.full((1, 2), BIG)
    for arg in None, zeros(1, 2):
        yield (
            dict(rowptr=ints(0, 1), col=ints(0), src=src, dense=dense, mean=False, arg=arg),
            [[BIG]],
        )


def long_weighted(convert):
    for product in long_products():
        sample = convert(dict(product, mean=False, arg=None))
        yield {
            name: tenths(*each.shape) if name == "src" else each for name, each in sample.items()
        }


def bad_matrix():
    yield dict(col=ints(4, 5, 1, 0)), "col holds 5 at position 1, but .* is 5"
    yield dict(col=ints(4, 0, -1, 0)), "col must not be negative, but holds -1 at position 2"
    yield dict(col=ints(4, 0, 1, 0).view(2, 2)), r"col must be 1-dimensional, but .* \[2, 2\]"
    yield dict(rowptr=ints()), "rowptr must not be empty"
    yield dict(rowptr=ints(0, 3, 2, 4)), "rowptr must be sorted, but falls from 3 to 2"
    yield dict(rowptr=ints(0, 3, 3, 5)), "rowptr holds 5 at position 3, but the size of col is 4"


BAD_VALUE = [
    (dict(value=torch.zeros(3)), r"value must have shape \[4\], but has shape \[3\]"),
    (dict(value=torch.zeros(4).double()), "value must be float32, but is float64"),
]
BAD_DENSE = [(dict(dense=torch.zeros(5)), r"dense must be at least 2-dimensional, but .* \[5\]")]
BAD_SRC = [(dict(src=torch.zeros(4, 2)), r"src must have shape \[3, 2\], but has shape \[4, 2\]")]
BAD_ARG = [(dict(arg=ints(0)), r"arg must have shape \[3, 2\], but has shape \[1\]")]


SPMM_ORDERS = dict(
    sum="row rowptr col value colptr csr2csc dense",
    mean="row rowptr col value rowcount colptr csr2csc dense",
)


def spmm_calls(n):
    yield *grown.graph(n).values(), None, grown.rows(n), "mean"
    yield *grown.graph(n).values(), torch.rand(2 * n), grown.rows(n), "max"


def cases():
    structure = dict(dtypes=(torch.int64,), data=None, long=nothing, extreme=nothing)
    yield Case(
        "ind2ptr",
        ind2ptr,
        ind2ptr_samples,
        lambda: sorted_index(40_000, 200_000),
        lambda: [
            (dict(size=2), "ind holds 2 at position 2, but size is 2"),
            (dict(size=-1), "size must not be negative, but is -1"),
            (dict(ind=ints(-1, 0)), "ind must not be negative, but holds -1"),
            (dict(ind=ints(0, 2, 1)), "ind must be sorted, but falls from 2 to 1 at position 2"),
        ],
        indices=("ind",),
        growing=lambda n: [dict(ind=grown.index(n), size=n)],
        upstream={"torch_sparse::ind2ptr": "ind size"},
        **structure,
    )
    yield Case(
        "ptr2ind",
        ptr2ind,
        lambda dtype: map(as_pointers, ind2ptr_samples(dtype)),
        lambda: as_pointers(sorted_index(40_000, 200_000)),
        lambda: [
            (dict(count=2), "ptr holds 3 at position 3, but count is 2"),
            (dict(count=4), "ptr must run from 0 to count, which is 4, but runs from 0 to 3"),
            (dict(ptr=ints(1, 3)), "but runs from 1 to 3"),
            (dict(ptr=ints(0, 2, 1, 3)), "ptr must be sorted"),
            (dict(ptr=ints()), "ptr must not be empty"),
        ],
        indices=("ptr",),
        growing=lambda n: [dict(ptr=grown.pointers(n), count=2 * n)],
        upstream={"torch_sparse::ptr2ind": "ptr count"},
        **structure,
    )
    yield Case(
        "non_diag_mask",
        non_diag_mask,
        non_diag_mask_samples,
        lambda: matrix_without_diagonal(500, 600, 3),
        lambda: [
            (dict(rows=1), "row holds 1 at position 1, but rows is 1"),
            (dict(columns=2), "col holds 2 at position 0, but columns is 2"),
            (dict(row=ints(1, 0, 1)), "row must be sorted"),
            (dict(col=ints(2, 2, 0)), "col must be sorted .* from 2 to 0 at position 2"),
            (dict(col=ints(2, 1, 0)), "col must be sorted .* from 1 to 0 at position 2"),
            (dict(col=ints(2)), r"col must have shape \[3\], but has shape \[1\]"),
        ],
        indices=("row", "col"),
        growing=lambda n: [
            dict(row=torch.arange(n), col=torch.arange(n), rows=n + 3, columns=n + 4, offset=offset)
            for offset in (2, -2)
        ],
        upstream={"torch_sparse::non_diag_mask": "row col rows columns offset=0"},
        **structure,
    )

    indices = ("rowptr", "col")
    for reduce in "sum", "mean", "min", "max":
        yield Case(
            f"spmm_{reduce}",
            partial(spmm, reduce),
            spmm_samples,
            large_product,
            lambda: [*bad_matrix(), *BAD_VALUE, *BAD_DENSE],
            dtypes=dtypes_of(reduce),
            data="dense",
            differentiable=("value", "dense"),
            long=long_products,
            extreme=partial(extreme_products, reduce),
            indices=indices,
            growing=lambda n: [dict(grown.graph(n), value=torch.rand(2 * n), dense=grown.rows(n))],
            upstream={
                f"torch_sparse::spmm_{reduce}": SPMM_ORDERS.get(reduce, "rowptr col value dense")
            },
            calls=dict(spmm=spmm_calls),
        )
    yield Case(
        "_spmm_extreme",
        spmm_extreme,
        lambda dtype: (
            dict(each, largest=flag) for each in spmm_samples(dtype) for flag in (True, False)
        ),
        lambda: dict(large_product(), largest=True),
        lambda: [*bad_matrix(), *BAD_VALUE, *BAD_DENSE],
        data="dense",
        differentiable=("value", "dense"),
        indices=indices,
        long=nothing,
        extreme=lambda: [
            (dict(each, largest=True), exact[:1]) for each, exact in extreme_products("max")
        ],
    )
    extremes = dict(
        _spmm=extreme_weighted, _spmm_transposed=extreme_transposed, _spmm_sampled=extreme_sampled
    )
    for op, reference, convert, bad, operands in [
        ("_spmm", spmm_weighted, dict, BAD_VALUE + BAD_DENSE, ("value", "dense")),
        ("_spmm_transposed", spmm_transposed, as_transposed, BAD_VALUE + BAD_SRC, ("value", "src")),
        ("_spmm_sampled", spmm_sampled, as_sampled, BAD_SRC + BAD_DENSE, ("src", "dense")),
    ]:
        yield Case(
            op,
            reference,
            lambda dtype, convert=convert: map(convert, with_weightings(spmm_samples(dtype))),
            lambda convert=convert: convert(dict(large_product(), mean=True, arg=None)),
            lambda bad=bad: [*bad_matrix(), *bad, *BAD_ARG],
            dtypes=FLOATS + COMPLEX,
            data=operands[1],
            differentiable=operands,
            long=partial(long_weighted, convert),
            extreme=extremes[op],
            indices=indices,
        )
