"""spspmm_sum, and torchdrug's products."""

import functools
from dataclasses import replace

import torch

from contract.case import (
    FLOATS,
    INTEGERS,
    WIDTHS,
    Case,
    gradients_or_zeros,
    ints,
    nothing,
    pointers,
    random_pointers,
    unreachable,
    values,
    without,
)
from contract.hard_groups import BIG, LONG, extreme_groups, tenths, zeros
from support import growing_inputs as grown


def to_dense(rowptr, col, value, columns):
    row = torch.arange(len(rowptr) - 1).repeat_interleave(rowptr.diff())
    used = slice(int(rowptr[0]), int(rowptr[-1]))
    value = torch.ones(len(col)).double() if value is None else value.double()
    return value.new_zeros(len(rowptr) - 1, columns).index_put(
        (row, col[used]), value[used], accumulate=True
    )


def dense_product(rowptr_a, col_a, value_a, rowptr_b, col_b, value_b, columns):
    return to_dense(rowptr_a, col_a, value_a, len(rowptr_b) - 1) @ to_dense(
        rowptr_b, col_b, value_b, columns
    )


def spspmm_sum(**sample):
    product = dense_product(**sample)
    rowptr = pointers((product != 0).sum(1))
    given = [sample[name] for name in ("value_a", "value_b") if sample[name] is not None]
    value = [product[product != 0].to(given[0].dtype)] if given else []
    return rowptr, product.nonzero()[:, 1], *value


def spspmm_sum_backward(out_grad, rowptr, col, for_a, for_b, **sample):
    leaves = {
        f"value_{x}": torch.ones(len(sample[f"col_{x}"])).double()
        if sample[f"value_{x}"] is None
        else sample[f"value_{x}"].clone()
        for x in "a" * for_a + "b" * for_b
    }
    for leaf in leaves.values():
        leaf.requires_grad_()
    product = dense_product(**{**sample, **leaves}, columns=100)
    return gradients_or_zeros(product, list(leaves.values()), to_dense(rowptr, col, out_grad, 100))


def factors(dtype, rows, inner, columns, entries):
    """Columns are unsorted and may repeat, and the pointers may leave entries out.

    No floating terms cancel, since the entry would then come and go with rounding.
    """

    def matrix(name, height, width):
        count = entries if width else 0
        value = values(dtype, count)
        value = value.abs() + 0.25 if dtype.is_floating_point else value
        col = torch.randint(max(width, 1), (count,))
        return {
            f"rowptr_{name}": random_pointers(count, height + 1),
            f"col_{name}": col,
            f"value_{name}": value,
        }

    return dict(**matrix("a", rows, inner), **matrix("b", inner, columns), columns=columns)


def spspmm_samples(dtype):
    yield dict(factors(dtype, 2, 3, 4, 5), rowptr_a=ints(0, 2, 5), rowptr_b=ints(0, 2, 3, 5))
    yield from (factors(dtype, 70, 20, 90, 300), factors(dtype, 5, 9, 3, 60))
    yield dict(factors(dtype, 9, 7, 8, 30), value_b=None)
    yield from (
        factors(dtype, *sizes) for sizes in [(0, 3, 4, 5), (3, 0, 4, 5), (3, 4, 0, 5), (3, 3, 3, 0)]
    )


def with_product_grad(sample, for_a=True, for_b=True):
    rowptr, col, value = torch.ops.opwheel.spspmm_sum(**sample)
    factors = without(sample, "columns")
    return dict(
        factors,
        out_grad=values(value.dtype, len(value)),
        rowptr=rowptr,
        col=col,
        for_a=for_a,
        for_b=for_b,
    )


def bad_factors():
    yield dict(col_a=ints(0, 1, 2, 3, 0)), "col_a holds 3 at position 3, but .* rowptr_b is 3"
    yield dict(col_b=ints(0, 1, 2, -1, 0)), "col_b must not be negative, but holds -1"
    yield dict(rowptr_a=ints(0, 2, 6)), "rowptr_a holds 6 at position 2, but the size of col_a is 5"
    yield dict(rowptr_b=ints(0, 3, 2, 5)), "rowptr_b must be sorted, but falls from 3 to 2"
    yield dict(value_a=torch.zeros(4)), r"value_a must have shape \[5\], but has shape \[4\]"
    yield dict(value_b=torch.zeros(5).double()), "value_b must be float32, but is float64"


def filled_factors(value_a, value_b, rows, inner, columns):
    return dict(
        rowptr_a=torch.arange(rows + 1) * inner,
        col_a=torch.arange(inner).repeat(rows),
        value_a=value_a,
        rowptr_b=torch.arange(inner + 1) * columns,
        col_b=torch.arange(columns).repeat(inner),
        value_b=value_b,
        columns=columns,
    )


def long_factors():
    for rows, inner, columns in (1, LONG, 1), (LONG, 1, 1), (1, 1, LONG):
        yield filled_factors(tenths(rows * inner), tenths(inner * columns), rows, inner, columns)


def extreme_factors():
    for members, exact in extreme_groups("sum"):
        if members.dtype != torch.float64:
            yield filled_factors(members, None, 1, len(members), 1), [[0, 1], [0], exact]


def extreme_factor_gradients():
    out_grad = torch.tensor([BIG, BIG, -BIG])
    for rows, columns in (1, 3), (3, 1):
        sample = filled_factors(torch.ones(rows), torch.ones(columns), rows, 1, columns)
        yield dict(with_product_grad(sample, rows == 1, rows != 1), out_grad=out_grad), [[BIG]]


def bad_product():
    yield dict(rowptr=ints(0, 0)), r"rowptr must have shape \[3\]"
    for col in (2, 1), (1, 1):
        changes = dict(out_grad=torch.ones(3), rowptr=ints(0, 1, 3), col=ints(3, *col))
        yield changes, f"col must rise within each row, but goes from {col[0]} to 1 at position 2"


def growing_factors(n):
    for value in torch.rand(2 * n), None:
        factors = {f"{key}_{side}": x for side in "ab" for key, x in grown.graph(n).items()}
        yield dict(factors, value_a=value, value_b=None, columns=n)
    yield dict(factors, value_a=torch.rand(2 * n), value_b=torch.rand(2 * n), columns=n)


def spspmm_cases():
    large = functools.partial(factors, torch.float32, 3000, 2000, 4000, 20_000)
    indices = "rowptr_a", "col_a", "rowptr_b", "col_b"
    forward = Case(
        "spspmm_sum",
        spspmm_sum,
        spspmm_samples,
        large,
        lambda: [
            *bad_factors(),
            (dict(col_b=ints(0, 1, 2, 4, 0)), "col_b holds 4 at position 3, but columns is 4"),
        ],
        dtypes=FLOATS + INTEGERS,
        data="value_a",
        result=2,
        differentiable=("value_a", "value_b"),
        any_order=False,
        indices=indices,
        long=long_factors,
        extreme=extreme_factors,
        growing=growing_factors,
        upstream={
            "torch_sparse::spspmm_sum": "rowptr_a col_a value_a rowptr_b col_b value_b columns"
        },
    )
    yield from (forward, replace(forward, op="_spspmm_sum", **unreachable()))
    yield Case(
        "_spspmm_sum_backward",
        spspmm_sum_backward,
        lambda dtype: (
            with_product_grad(each, i != 1, i != 2) for i, each in enumerate(spspmm_samples(dtype))
        ),
        lambda: with_product_grad(large()),
        lambda: [*bad_factors(), *bad_product()],
        dtypes=FLOATS,
        data="out_grad",
        long=nothing,
        extreme=extreme_factor_gradients,
        indices=indices,
    )


def messages_of(indices, values, input, add, relation=None):
    left = values[:, None] if relation is None else relation[indices[2]]
    combined = left + input[indices[1]] if add else left * input[indices[1]]
    return combined if relation is None else values[:, None] * combined


def reduce_messages(reduce, rows, **sample):
    messages, row_of = messages_of(**sample), sample["indices"][0]
    out = messages.new_zeros(rows, messages.size(1))
    for row in row_of.unique():
        out[row] = {"sum": torch.sum, "min": torch.amin, "max": torch.amax}[reduce](
            messages[row_of == row], 0
        )
    return out


def messages_backward(out_grad, extreme, for_values, for_input, for_relation, **sample):
    wanted = dict(
        values=for_values, input=for_input, relation=for_relation and sample["relation"] is not None
    )
    leaves = {name: sample[name].clone().requires_grad_() for name in wanted if wanted[name]}
    messages, row_of = messages_of(**{**sample, **leaves}), sample["indices"][0]
    out = reduce_messages(["sum", "max", "min"][extreme], len(out_grad), **sample)
    counts = (messages == out[row_of]) | (extreme == 0)
    return gradients_or_zeros(messages, list(leaves.values()), out_grad[row_of] * counts)


def graph(dtype, relations, rows, columns, entries, width, add=False, is_sorted=True):
    """No row is empty, since the result there depends on the dtype: see test_sparse.py.

    But in float64, the numbers are quarters. So messages are exact, and tie in every dtype alike.
    """

    def numbers(*shape):
        drawn = values(torch.float64, *shape)
        return drawn if dtype == torch.float64 else ((drawn * 4).round() / 4).to(dtype)

    row = torch.cat([torch.arange(rows), torch.randint(max(rows, 1), (entries - rows,))])
    others = [torch.randint(max(size, 1), (entries,)) for size in [columns] + [4] * relations]
    return dict(
        indices=torch.stack([row.sort().values if is_sorted else row, *others]),
        values=numbers(entries),
        **(dict(relation=numbers(4, width)) if relations else {}),
        input=numbers(columns, width),
        rows=rows,
        add=add,
    )


def graphs(relations, dtype):
    yield graph(dtype, relations, 2, 3, 4, 2)
    for i, width in enumerate(WIDTHS):
        yield graph(dtype, relations, 6, 7, 30, width, add=i % 2 == 0, is_sorted=i % 3 > 0)
    yield from (graph(dtype, relations, 0, 3, 0, 2), graph(dtype, relations, 2, 3, 4, 0))


def with_grad(sample, extreme, *wanted):
    sample = {"relation": None, **sample}
    out_grad = values(sample["input"].dtype, sample.pop("rows"), sample["input"].size(1))
    flags = {f"for_{name}": name in wanted for name in ("values", "input", "relation")}
    return dict(sample, out_grad=out_grad, extreme=extreme, **flags)


def backward_samples(dtype):
    for relations in True, False:
        for extreme in 1, 0, -1:
            for sample in graphs(relations, dtype):
                yield with_grad(sample, extreme, "values", "input", "relation")
    for wanted in "values", "input", "relation":
        yield with_grad(graph(dtype, True, 2, 3, 4, 2), 1, wanted)


def bad_graph(relations):
    def with_index(row, value):
        indices = torch.zeros(2 + relations, 4, dtype=torch.int64)
        indices[row, 1] = value
        return dict(indices=indices)

    yield with_index(0, 2), r"indices\[0\] holds 2 at position 1, but the count of rows is 2"
    yield with_index(1, 3), r"indices\[1\] holds 3 at position 1, but .* rows in input is 3"
    yield with_index(1, -1), r"indices\[1\] must not be negative, but holds -1"
    yield dict(values=torch.zeros(3)), rf"indices must have shape \[{2 + relations}, 3\]"
    yield dict(values=torch.zeros(4).double()), "values must be float32, but is float64"
    yield dict(input=torch.zeros(3)), r"input must be 2-dimensional, but has shape \[3\]"
    if relations:
        yield with_index(2, 4), r"indices\[2\] holds 4 at position 1, but .* rows in relation is 4"
        yield (
            dict(relation=torch.zeros(4, 3)),
            r"relation must have shape \[4, 2\], but .* \[4, 3\]",
        )


def large_graph(relations):
    sample = graph(torch.float64, relations, 3000, 2000, 40_000, 20, is_sorted=False)
    return {
        name: each.float() if name in ("values", "relation", "input") else each
        for name, each in sample.items()
    }


def even_graph(relations, row, values, input, rows):
    """Every entry has the column and the layer 0."""
    return dict(
        indices=torch.stack([row, *[zeros(len(row))] * (1 + relations)]),
        values=values,
        **(dict(relation=torch.ones_like(input)) if relations else {}),
        input=input,
        rows=rows,
        add=False,
    )


def long_graphs(relations):
    for width in 1, 19:
        yield even_graph(relations, torch.arange(LONG) % 2, tenths(LONG), tenths(1, width), 2)
    yield even_graph(relations, zeros(1), tenths(1), tenths(1, 10 * LONG), 1)


def extreme_graphs(relations, reduce):
    for members, (exact, *_) in extreme_groups(reduce):
        if members.dtype in (torch.float32, torch.bfloat16):
            input = members.new_ones(1, 20)
            yield even_graph(relations, zeros(len(members)), members, input, 1), [[[exact] * 20]]


def extreme_graph_gradients():
    grad = torch.tensor([[BIG, BIG, -BIG]])
    wide = even_graph(True, zeros(1), torch.ones(1), torch.ones(1, 3), 1)
    yield dict(with_grad(wide, 0, "values"), out_grad=grad), [[BIG]]
    tall = even_graph(True, torch.arange(3), torch.ones(3), torch.ones(1, 1), 3)
    yield dict(with_grad(tall, 1, "input", "relation"), out_grad=grad.T), [[[BIG]], [[BIG]]]


SPARSE_CALLS = dict(
    generalized_spmm=lambda n: [(torch.rand(n, n).to_sparse(), grown.rows(n), "max", "add")],
    generalized_rspmm=lambda n: [
        (torch.rand(n, n, 2).to_sparse(), grown.rows(2), grown.rows(n), "min")
    ],
    sparse_coo_tensor=lambda n: [(torch.arange(n)[None], torch.rand(n), [n + 1])],
)


def cases():
    yield from spspmm_cases()
    shared = dict(dtypes=FLOATS, data="input", indices=("indices",), any_order=False)
    for relations, name in enumerate(["spmm", "rspmm"]):
        for reduce in "sum", "min", "max":
            yield Case(
                f"generalized_{name}_{reduce}",
                functools.partial(reduce_messages, reduce),
                functools.partial(graphs, relations),
                functools.partial(large_graph, relations),
                functools.partial(bad_graph, relations),
                differentiable=("values", "input", "relation"),
                long=functools.partial(long_graphs, relations),
                extreme=functools.partial(extreme_graphs, relations, reduce),
                sparse_calls=SPARSE_CALLS,
                **shared,
            )
    yield Case(
        "_generalized_spmm_backward",
        messages_backward,
        backward_samples,
        lambda: with_grad(large_graph(True), 1, "values", "input", "relation"),
        lambda: [*bad_graph(True), (dict(extreme=2), "extreme must be at most 1, but is 2")],
        long=nothing,
        extreme=extreme_graph_gradients,
        **shared,
    )
