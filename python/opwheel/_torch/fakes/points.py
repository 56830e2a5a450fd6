"""The points family."""

from __future__ import annotations

import torch
from torch import Tensor

from .shapes import check_rank, contiguous_like, fake, indices, size_from_values, with_positions


@fake("knn", "radius")
def neighbors(x: Tensor, *_: object) -> Tensor:
    return indices(x, [2, size_from_values()])


@fake("radius_graph_periodic")
def radius_graph_periodic(pos: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    pairs = size_from_values()
    return indices(pos, [2, pairs]), indices(pos, [pairs, 3])


@fake("nearest", "grid_cluster")
def one_per_point(points: Tensor, *_: object) -> Tensor:
    return indices(points, points.shape[:1])


@fake("fps")
def fps(
    src: Tensor,
    ptr: Tensor | None,
    batch: Tensor | None,
    ratio: float | None,
    ratios: Tensor | None,
    count: int | None,
    seed: Tensor | None,
) -> Tensor:
    check_rank("src", src, 1, or_more=True)
    if count is not None and ptr is None and batch is None:
        return indices(src, [torch.sym_min(count, src.size(0))])
    return indices(src, [size_from_values()])


@fake("graclus")
def graclus(rowptr: Tensor, *_: object) -> Tensor:
    check_rank("rowptr", rowptr, 1)
    return indices(rowptr, [rowptr.size(0) - 1])


@fake("random_walk")
def random_walk(
    rowptr: Tensor, col: Tensor, start: Tensor, walk_length: int, *_: object
) -> tuple[Tensor, Tensor]:
    check_rank("start", start, 1)
    walks = start.size(0)
    return indices(start, [walks, walk_length + 1]), indices(start, [walks, walk_length])


@fake("spline_basis")
def spline_basis(
    pseudo: Tensor, kernel_size: Tensor, is_open_spline: Tensor, degree: int
) -> tuple[Tensor, Tensor]:
    check_rank("pseudo", pseudo, 2)
    # int() fixes the count of coordinates: compilers cannot reason about a symbolic exponent.
    coordinates = pseudo.size(1)
    if isinstance(coordinates, torch.SymInt):
        coordinates = int(coordinates)
    terms = (degree + 1) ** coordinates
    return with_positions(pseudo.new_empty([pseudo.size(0), terms]))


@fake("_spline_basis_backward")
def spline_basis_backward(out_grad: Tensor, pseudo: Tensor, *_: object) -> Tensor:
    return contiguous_like(pseudo)


@fake("spline_weighting")
def spline_weighting(x: Tensor, weight: Tensor, *_: object) -> Tensor:
    check_rank("x", x, 2)
    check_rank("weight", weight, 3)
    return x.new_empty([x.size(0), weight.size(2)])


@fake("_spline_weighting_backward")
def spline_weighting_backward(
    out_grad: Tensor, x: Tensor, weight: Tensor, basis: Tensor, weight_index: Tensor
) -> tuple[Tensor, Tensor]:
    return contiguous_like(x), contiguous_like(basis)


@fake("_spline_weighting_weight_backward")
def spline_weighting_weight_backward(
    out_grad: Tensor, x: Tensor, weight: Tensor, *_: object
) -> Tensor:
    return contiguous_like(weight)
