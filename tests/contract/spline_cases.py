import math

import torch

from contract.case import FLOATS, Case, also_in_pyg, backward_case, ints, nothing, values
from support import growing_inputs as grown


def cardinal_spline(x, degree):
    """By the Cox-de Boor recursion, on the knots 0, 1, 2, ..."""
    if degree == 0:
        return ((x >= 0) & (x < 1)).double()
    rising, falling = (
        x * cardinal_spline(x, degree - 1),
        (degree + 1 - x) * cardinal_spline(x - 1, degree - 1),
    )
    return (rising + falling) / degree


def spline_basis(pseudo, kernel_size, is_open_spline, degree):
    basis, index, step = pseudo.new_ones(len(pseudo), 1), torch.zeros(len(pseudo), 1).long(), 1
    for dim, size in enumerate(kernel_size.tolist()):
        position = pseudo[:, dim, None] * (size - degree * bool(int(is_open_spline[dim])))
        knots = position.long() + torch.arange(degree + 1)
        basis = (
            cardinal_spline(position - knots + degree, degree)[:, :, None] * basis[:, None]
        ).flatten(1)
        index = ((knots % size * step)[:, :, None] + index[:, None]).flatten(1)
        step *= size
    return basis, index


def spline_weighting(x, weight, basis, weight_index):
    return (basis[..., None] * (x[:, None, :, None] * weight[weight_index]).sum(2)).sum(1)


def coordinates(dtype, edges, sizes, is_open, degree):
    """Odd multiples of 1/128 lie at no knot, in any dtype."""
    pseudo = (2 * torch.randint(64, (edges, len(sizes))) + 1) / 128
    return dict(
        pseudo=pseudo.to(dtype),
        kernel_size=ints(*sizes),
        is_open_spline=ints(*is_open).byte(),
        degree=degree,
    )


def basis_samples(dtype):
    for degree in 1, 2, 3:
        yield coordinates(dtype, 3, [4, 5], [1, 0], degree)
        yield coordinates(dtype, 20, [5, 2, 7], [1, 0, 1], degree)
        yield coordinates(dtype, 20, [1], [0], degree)
    yield coordinates(dtype, 0, [3], [1], 1)
    yield coordinates(dtype, 2, [], [], 1)


def weighting(dtype, edges, terms, kernels, in_channels, out_channels):
    weight = values(torch.float64, kernels, in_channels, out_channels) / max(in_channels, 1) ** 0.5
    return dict(
        x=values(dtype, edges, in_channels),
        weight=weight.to(dtype),
        basis=(torch.rand(edges, terms) / max(terms, 1)).to(dtype),
        weight_index=torch.randint(max(kernels, 1), (edges, terms)),
    )


def weighting_samples(dtype):
    sizes = [(3, 2, 4, 2, 3), (40, 8, 27, 7, 33), (300, 4, 9, 19, 5), (9, 1, 400, 1, 1)]
    sizes += [(0, 2, 3, 2, 2), (3, 0, 0, 2, 2), (3, 2, 3, 0, 2), (3, 2, 3, 2, 0)]
    return (weighting(dtype, *each) for each in sizes)


def extreme_basis():
    """float32 would round the position, 12582912.75, to a knot."""
    sample = dict(pseudo=torch.tensor([[0.75]]), is_open_spline=ints(0), degree=1)
    yield dict(sample, kernel_size=ints(2**24 + 1)), ([[0.25, 0.75]], [[12582912, 12582913]])


def tenths(edges, terms, in_channels, out_channels):
    return dict(
        x=torch.full((edges, in_channels), 0.1),
        weight=torch.full((1, in_channels, out_channels), 0.7),
        basis=torch.full((edges, terms), 0.3),
        weight_index=torch.zeros(edges, terms, dtype=torch.int64),
    )


def long_weighting():
    sizes = (500_000, 2, 1, 1), (1, 50_000, 1, 2), (2, 1, 50_000, 1), (2, 1, 1, 50_000)
    return (tenths(*each) for each in sizes)


def bad_basis():
    yield dict(degree=4), "degree must be at most 3, but is 4"
    yield dict(degree=0), "degree must be at least 1, but is 0"
    yield dict(kernel_size=ints(4, 0)), r"kernel_size\[1\] must be at least 1, but is 0"
    yield dict(kernel_size=ints(2, 2), degree=3), r"kernel_size\[0\] is 2, but an open spline"
    yield dict(kernel_size=ints(4)), r"kernel_size must have shape \[2\], but has shape \[1\]"
    yield dict(is_open_spline=ints(1)), r"is_open_spline must have shape \[2\]"
    for value in math.nan, math.inf, -0.5:
        pseudo = torch.tensor([[0, 0], [0, value], [0, 0]])
        yield dict(pseudo=pseudo), rf"pseudo holds {value} at position \[1, 1\], .* of size 5"
    many = torch.ones(70, dtype=torch.int64)
    yield (
        dict(pseudo=torch.zeros(3, 70), kernel_size=many, is_open_spline=many),
        "pseudo has 70 dimensions",
    )


def bad_weighting():
    index = ints(0, 1, 2, 3, 4, 0).view(3, 2)
    yield dict(weight_index=index), r"weight_index holds 4 at position \[2, 0\], but .* weight is 4"
    yield dict(weight_index=-index), "weight_index must not be negative, but holds -1"
    yield dict(weight_index=index[:2]), r"weight_index must have shape \[3, 2\]"
    yield (
        dict(weight=torch.zeros(4, 5, 3)),
        r"weight must have shape \[4, 2, 3\], but .* \[4, 5, 3\]",
    )
    yield dict(basis=torch.zeros(2, 2)), r"basis must have shape \[3, 2\], but has shape \[2, 2\]"
    yield dict(basis=torch.zeros(3, 2).double()), "basis must be float32, but is float64"


def cases():
    shared = dict(dtypes=FLOATS, any_order=False)
    basis = Case(
        "spline_basis",
        spline_basis,
        basis_samples,
        lambda: coordinates(torch.float32, 9000, [5, 5, 5], [1, 1, 0], 2),
        bad_basis,
        data="pseudo",
        differentiable=("pseudo",),
        indices=("kernel_size",),
        long=nothing,  # the terms of its gradient have both signs: see test_points.py
        extreme=extreme_basis,
        growing=lambda n: [
            dict(
                pseudo=torch.rand(n, 2), kernel_size=ints(4, 5), is_open_spline=ints(1, 0), degree=2
            )
        ],
        upstream=also_in_pyg(
            "torch_spline_conv::spline_basis", "pseudo kernel_size is_open_spline degree"
        ),
        **shared,
    )
    weighted = Case(
        "spline_weighting",
        spline_weighting,
        weighting_samples,
        lambda: weighting(torch.float32, 9000, 8, 125, 16, 24),
        bad_weighting,
        data="x",
        differentiable=("x", "weight", "basis"),
        indices=("weight_index",),
        long=long_weighting,
        extreme=nothing,
        growing=lambda n: [
            dict(
                x=grown.rows(n),
                weight=torch.randn(7, 3, 5),
                basis=torch.rand(n, 4),
                weight_index=torch.randint(7, (n, 4)),
            )
        ],
        upstream=also_in_pyg("torch_spline_conv::spline_weighting", "x weight basis weight_index"),
        **shared,
    )
    yield from (basis, backward_case(basis, "_spline_basis_backward", ("pseudo",)), weighted)
    yield backward_case(weighted, "_spline_weighting_backward", ("x", "basis"))
    yield backward_case(weighted, "_spline_weighting_weight_backward", ("weight",))
