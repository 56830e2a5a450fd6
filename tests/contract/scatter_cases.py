import math
from functools import partial

import torch

from contract import scatter_references as reference
from contract.case import (
    FLOATS,
    INTEGERS,
    WIDTHS,
    Case,
    dtypes_of,
    ints,
    nothing,
    random_index,
    random_pointers,
    values,
)
from contract.grouped_calls import REACHED_BY_PYGS_MEAN, reached_by
from contract.hard_groups import LONG, extreme_groups, extreme_rows, tenths, zeros

resized = reference.resized


def scatter_samples(dtype):
    def sample(shape, index, dim, **more):
        return dict(src=values(dtype, *shape), index=index, dim=dim, **more)

    yield sample((4, 3), ints(2, 0, 2, 0), 0, initial=values(dtype, 3, 3))
    yield dict(src=values(dtype, 9), index=random_index(4, 9))
    for width in WIDTHS:
        yield sample((23, width), random_index(6, 23), 0, dim_size=8)
    yield sample((9, 21), random_index(4, 9), 0, initial=values(dtype, 5, 21), dim_size=2)
    yield sample((9, 21), random_index(4, 9).sort().values, -2)
    yield sample((9, 21), random_index(4, 9, 1).expand(9, 21), 0)
    yield sample((9, 37), random_index(4, 9, 37), 0)
    yield sample((5, 3), random_index(4, 5, 3), 0, initial=values(dtype, 4, 3))
    yield sample((3, 7), random_index(4, 7), -1)
    yield sample((3, 7), random_index(4, 3, 7), 1)
    for index_shape in (7,), (2, 7), (1, 7, 5), (2, 1), (2, 7, 1, 2):
        yield sample((2, 7, 5, 2), random_index(4, *index_shape), 1)
    yield sample((2, 3, 4, 5), random_index(3, 2, 1, 4), 2)
    yield sample((3, 2), torch.tensor(1), 0)
    yield sample((0,), ints(), 0)
    yield sample((0, 5), ints(), 0, dim_size=3)
    yield sample((0, 5), ints(), 0, initial=values(dtype, 2, 5))
    yield sample((3, 0), ints(0, 2, 2), 0)
    yield sample((0, 3), ints(0, 2, 2), 1)


def coo_samples(dtype):
    def sample(shape, index, **more):
        return dict(src=values(dtype, *shape), index=index.sort().values, **more)

    yield sample((4, 3), ints(0, 0, 2, 2), initial=values(dtype, 3, 3))
    for width in WIDTHS:
        yield sample((23, width), random_index(6, 23), dim_size=8)
    yield sample((9,), random_index(4, 9))
    yield sample((3, 7), random_index(4, 3, 7))
    yield sample((3, 7, 5), random_index(4, 3, 7), initial=values(dtype, 3, 4, 5))
    yield sample((3, 7, 5), random_index(4, 1, 7))
    yield sample((0,), ints())
    yield sample((0, 5), ints(), dim_size=3)
    yield sample((3, 0), ints(0, 2, 2))


def csr_samples(dtype):
    def sample(shape, indptr):
        return dict(src=values(dtype, *shape), indptr=indptr)

    yield sample((4, 3), ints(0, 2, 2, 4))
    for width in WIDTHS:
        yield sample((23, width), random_pointers(23, 7))
    yield sample((9,), ints(2, 3, 7))
    yield sample((3, 7), random_pointers(7, 3, 4))
    yield sample((3, 7, 5), random_pointers(7, 3, 4))
    yield sample((3, 7, 5), random_pointers(7, 1, 4))
    yield sample((3, 2), ints(0))
    yield sample((0, 5), ints(0, 0, 0))
    yield sample((3, 0), ints(0, 1, 3))
    yield sample((0, 3), ints())


def csr_samples_with_initial(dtype):
    yield from csr_samples(dtype)
    for sample in list(csr_samples(dtype))[::2]:
        indptr = sample["indptr"]
        groups = max(indptr.size(-1) - 1, 0)
        yield dict(sample, initial=per_group(sample, indptr.dim() - 1, groups, dtype))


def large_scatter():
    return dict(src=torch.randn(70_000, 5), index=random_index(3000, 70_000), dim=0)


def large_coo():
    return dict(src=torch.randn(70_000, 5), index=random_index(30_000, 70_000).sort().values)


def large_csr():
    return dict(src=torch.randn(70_000, 5), indptr=random_pointers(70_000, 3000))


def bad_index():
    yield dict(index=ints(0, 0, 2, 7)), "index holds 7 at position 3, but .* is 3"
    yield dict(index=ints(-2, 0, 2, 2)), "index must not be negative, but holds -2 at position 0"
    yield dict(index=torch.zeros(4)), "index must be int64 or int32, but is float32"


def bad_initial():
    yield dict(initial=torch.zeros(3, 2)), r"initial\) must have shape \[3, 3\], but .* \[3, 2\]"
    yield dict(initial=torch.zeros(3)), r"initial\) must be 2-dimensional, but has shape \[3\]"
    yield dict(initial=torch.zeros(3, 3).double()), r"initial\) must be float32, but is float64"


def bad_reduction():
    yield from bad_index()
    yield from bad_initial()
    yield dict(index=ints(0, 1, 2)), r"index has shape \[3\], which does not broadcast to \[4, 3\]"
    yield dict(index=torch.zeros(4, 3, 1).long()), r"index has shape \[4, 3, 1\]"
    yield dict(initial=None, dim_size=2), "index holds 2 at position ., but dim_size is 2"
    yield dict(initial=None, dim_size=-1), "dim_size must not be negative, but is -1"
    yield dict(initial=None, dim_size=2**61), f"dim_size is {2**61}, which is too large"
    yield dict(initial=None, dim_size=2**60), rf"not enough memory .* \[{2**60}, 3\]"
    yield dict(initial=None, dim_size=2**55), rf"not enough memory .* \[{2**55}, 3\]"
    yield dict(initial=None, index=ints(0, 0, 0, 2**63 - 1)), f"index holds {2**63 - 1}"


def bad_dim():
    yield dict(dim=2), r"dim is 2, but src has shape \[\d, 3\]"
    yield dict(dim=-3), r"dim is -3, but src has shape \[\d, 3\]"
    yield dict(src=torch.tensor(1.0)), r"src must be at least 1-dimensional, but has shape \[\]"


def bad_scatter():
    yield from bad_reduction()
    yield from bad_dim()


def bad_coo():
    yield from bad_reduction()
    yield dict(index=ints(0, 2, 1, 2)), "index must be sorted, but falls from 2 to 1 at position 2"
    yield dict(index=torch.tensor(0)), "index must be at least 1-dimensional"


def bad_indptr():
    yield dict(indptr=ints()), r"indptr must not be empty, but has shape \[0\]"
    yield (
        dict(indptr=ints(0, 3, 2, 4)),
        "indptr must be sorted, but falls from 3 to 2 at position 2",
    )
    yield dict(indptr=ints(0, 2, 2, 5)), "indptr holds 5 at position 3, but .* is 4"
    yield dict(indptr=ints(-1, 2, 2, 4)), "indptr must not be negative, but holds -1"
    yield dict(indptr=torch.zeros(2, 4).long()), r"indptr has shape \[2, 4\], which does not"
    yield dict(indptr=torch.zeros(1, 1, 4).long()), r"indptr has shape \[1, 1, 4\], which is more"


def bad_csr():
    yield from bad_indptr()
    yield from bad_initial()
    yield dict(initial=torch.zeros(4, 3)), r"initial\) must have shape \[3, 3\], but .* \[4, 3\]"


def per_group(sample, dim, groups, dtype):
    return values(dtype, *resized(sample["src"].shape, dim, groups))


def gather_samples(dtype):
    for number, sample in enumerate(scatter_samples(dtype)):
        dim, index = sample.get("dim", -1) % sample["src"].dim(), sample["index"]
        src = per_group(sample, dim, int(index.max()) + 1 if index.numel() else 2, dtype)
        size, mean = sample["src"].size(dim), number % 2 == 1 and dtype not in INTEGERS
        yield dict(src=src, index=index, dim=dim, size=size, mean=mean)
    yield dict(src=values(dtype, 2, 3), index=ints(2, 0, 0, 1), dim=1, size=None, mean=False)


def gather_coo_samples(dtype):
    for sample in coo_samples(dtype):
        index = sample["index"]
        groups = int(index.max()) + 1 if index.numel() else 0
        yield dict(src=per_group(sample, index.dim() - 1, groups, dtype), index=index)
    yield dict(src=values(dtype, 4, 3), index=ints(3, 0, 3, 1, 0))
    yield dict(src=values(dtype, 2, 4, 3), index=random_index(4, 2, 9))


def gather_csr_samples(dtype):
    for sample in csr_samples(dtype):
        indptr = sample["indptr"]
        src = per_group(sample, indptr.dim() - 1, max(indptr.size(-1) - 1, 0), dtype)
        yield dict(src=src, indptr=indptr, initial=sample["src"])
        yield dict(src=src, indptr=indptr)


def gather_csr_sized_samples(dtype):
    for sample in gather_csr_samples(dtype):
        initial, indptr = sample.pop("initial", None), sample["indptr"]
        size = reference.last_pointer(indptr) if initial is None else initial.size(indptr.dim() - 1)
        yield dict(sample, size=size, mean=initial is None and dtype not in INTEGERS)


def winners_of(sample):
    src, dim = sample["src"], sample.get("dim", -1)
    scores = torch.randn(src.shape, dtype=torch.float64)
    return torch.ops.opwheel.scatter_max(scores, sample["index"], dim)[1], dim


def read_winners_sample(sample):
    arg, dim = winners_of(sample)
    return dict(src=sample["src"], arg=arg, dim=dim)


def write_winners_sample(sample):
    (arg, dim), src = winners_of(sample), sample["src"]
    return dict(src=values(src.dtype, *arg.shape), arg=arg, dim=dim, size=src.size(dim))


def bad_winners():
    yield from bad_dim()
    yield dict(arg=torch.zeros(3, 2).long()), r"arg must have shape \[3, 3\], but .* \[3, 2\]"
    yield dict(arg=torch.zeros(3, 3).int()), "arg must be int64, but is int32"


def product_samples(dtype):
    for sample in scatter_samples(dtype):
        yield dict(
            src=sample["src"], index=sample["index"], dim=sample.get("dim", -1), tangent=None
        )


def long_src(reduce, width):
    return torch.full((LONG, width), 1.00001) if reduce == "mul" else tenths(LONG, width)


def long_scatters(reduce):
    if reduce in ("min", "max"):
        return
    halves = torch.arange(LONG) % 2
    for width in 1, 5:
        yield dict(src=long_src(reduce, width), index=halves, dim=0, initial=tenths(2, width))
    yield dict(src=long_src(reduce, 2), index=torch.stack([halves, 1 - halves], 1), dim=0)
    # Few members to a group on average, which on CUDA is a case for atomics.
    yield dict(src=long_src(reduce, 1), index=halves, dim=0, dim_size=1000)


def long_segments(reduce, **groups):
    return (
        [] if reduce in ("min", "max") else [dict(src=tenths(LONG, n), **groups) for n in (1, 19)]
    )


def extreme_scatters(reduce):
    """The group lies between two others, so that its index is not sorted."""
    for src, results in extreme_rows(reduce, math.floor):
        (members, width), ones = src.shape, torch.ones_like(src[:1])
        src, index = torch.cat([src, ones]), ints(*[1] * members, 0)
        expected = [[[other] * width, *own] for other, own in zip([1, members], results)]
        for each in index, index[:, None].repeat(1, width):
            yield dict(src=src, index=each, dim=0), expected


def extreme_coo(reduce):
    return [(dict(src=src, index=zeros(len(src))), exact) for src, exact in extreme_rows(reduce)]


def extreme_csr(reduce):
    return [(dict(src=src, indptr=ints(0, len(src))), exact) for src, exact in extreme_rows(reduce)]


def extreme_copies(**arguments):
    """For an op that gives the second of two values twice."""
    src = extreme_groups("max")
    return [(dict(src=each[:2], **arguments), [[each[1].item()] * 2]) for each, _ in src]


def extreme_product_of_others():
    src = torch.tensor([2.0**100, 2.0**100, 2.0**-100, 2.0**-100])
    expected = [2.0**-100, 2.0**-100, 2.0**100, 2.0**100]
    yield dict(src=src, index=zeros(4), dim=0, tangent=None), [expected]


def cases():
    composites = "softmax", "log_softmax", "logsumexp", "std"
    scatters = "scatter", *(f"scatter_{name}" for name in composites)
    with_initial = dict(differentiable=("src", "initial"), indices=("index",))
    by_index = dict(differentiable=("src",), indices=("index",))
    by_indptr = dict(differentiable=("src",), indices=("indptr",))
    gathered = dtypes_of("sum")
    for reduce in "sum", "mean", "mul", "min", "max":
        yield Case(
            f"scatter_{reduce}",
            partial(reference.scatter, reduce),
            scatter_samples,
            large_scatter,
            bad_scatter,
            dtypes=dtypes_of(reduce),
            long=partial(long_scatters, reduce),
            extreme=partial(extreme_scatters, reduce),
            **reached_by(f"scatter_{reduce}", "src index dim=-1 initial dim_size", *scatters),
            **with_initial,
        )
    for reduce in "sum", "mean", "min", "max":
        coo, csr = partial(reference.segment_coo, reduce), partial(reference.segment_csr, reduce)
        yield Case(
            f"segment_{reduce}_coo",
            coo,
            coo_samples,
            large_coo,
            bad_coo,
            dtypes=dtypes_of(reduce),
            long=partial(long_segments, reduce, index=zeros(LONG)),
            extreme=partial(extreme_coo, reduce),
            **reached_by(f"segment_{reduce}_coo", "src index initial dim_size", "segment_coo"),
            **with_initial,
        )
        yield Case(
            f"segment_{reduce}_csr",
            csr,
            csr_samples_with_initial,
            large_csr,
            bad_csr,
            dtypes=dtypes_of(reduce),
            long=partial(long_segments, reduce, indptr=ints(0, LONG)),
            extreme=partial(extreme_csr, reduce),
            differentiable=("src", "initial"),
            indices=("indptr",),
            **reached_by(f"segment_{reduce}_csr", "src indptr initial", "segment_csr"),
        )
    yield Case(
        "_segment_mean_coo",
        reference.mean_or_initial,
        coo_samples,
        lambda: dict(large_coo(), initial=torch.randn(30_000, 5)),
        bad_coo,
        dtypes=dtypes_of("mean"),
        long=lambda: [dict(src=tenths(LONG, 3), index=zeros(LONG), initial=tenths(2, 3))],
        extreme=partial(extreme_coo, "mean"),
        **REACHED_BY_PYGS_MEAN,
        **with_initial,
    )

    yield Case(
        "gather_coo",
        reference.gather_coo,
        gather_coo_samples,
        large_coo,
        bad_index,
        dtypes=gathered,
        long=lambda: [dict(src=tenths(1, 3), index=zeros(LONG))],
        extreme=partial(extreme_copies, index=ints(1, 1)),
        **reached_by("gather_coo", "src index initial"),
        **by_index,
    )
    yield Case(
        "gather_csr",
        reference.gather_csr,
        gather_csr_samples,
        lambda: dict(large_csr(), src=torch.randn(2999, 5)),
        lambda: [
            *bad_indptr(),
            *bad_initial(),
            (dict(indptr=ints(0, 4)), r"indptr has shape \[2\], but src.* needs 4 pointers"),
        ],
        dtypes=gathered,
        differentiable=("src", "initial"),
        indices=("indptr",),
        long=lambda: [dict(src=tenths(1, 3), indptr=ints(0, LONG))],
        extreme=partial(extreme_copies, indptr=ints(0, 0, 2)),
        **reached_by("gather_csr", "src indptr initial"),
    )
    yield Case(
        "_gather",
        reference.gather,
        gather_samples,
        lambda: dict(large_scatter(), size=70_000, mean=True),
        lambda: [*bad_index(), *bad_dim(), (dict(size=5), r"index has shape \[4\]")],
        dtypes=gathered,
        long=lambda: [
            dict(src=tenths(2, 3), index=torch.arange(LONG) % 2, dim=0, size=None, mean=True)
        ],
        extreme=partial(extreme_copies, index=ints(1, 1), dim=0, size=None, mean=False),
        **by_index,
    )
    yield Case(
        "_gather_csr",
        reference.gather_csr_sized,
        gather_csr_sized_samples,
        lambda: dict(large_csr(), src=torch.randn(2999, 5), size=70_010, mean=True),
        bad_indptr,
        dtypes=gathered,
        long=lambda: [dict(src=tenths(1, 3), indptr=ints(0, LONG), size=LONG, mean=True)],
        extreme=partial(extreme_copies, indptr=ints(0, 0, 2), size=2, mean=False),
        **by_indptr,
    )
    for op, sample_of in (
        ("read_winners", read_winners_sample),
        ("write_winners", write_winners_sample),
    ):
        yield Case(
            f"_{op}",
            getattr(reference, op),
            lambda dtype, sample_of=sample_of: map(sample_of, scatter_samples(dtype)),
            lambda sample_of=sample_of: sample_of(
                dict(large_scatter(), index=random_index(30_000, 70_000))
            ),
            bad_winners,
            long=nothing,
            extreme=nothing,
            differentiable=("src",),
        )
    yield Case(
        "_product_of_others",
        reference.product_of_others,
        product_samples,
        lambda: dict(src=torch.randn(3000, 64), index=random_index(900, 3000), dim=0, tangent=None),
        lambda: [
            *bad_dim(),
            (dict(tangent=torch.zeros(2)), r"tangent must have shape \[4, 3\]"),
        ],
        dtypes=FLOATS,
        widens=True,
        long=lambda: [dict(src=long_src("mul", 2), index=zeros(LONG), dim=0, tangent=None)],
        extreme=extreme_product_of_others,
        labels=("index",),
        **by_index,
    )
