"""The point ops give exactly what they give on the CPU."""

import math

import pytest
import torch
from torch import tensor

from contract.case import pointers
from support.as_on_cpu import assert_as_on_cpu

ops = torch.ops.opwheel
DTYPES = [torch.float32, torch.float64]


def points(count, dims, dtype=torch.float32):
    """Many distances tie, and many more would if they were not rounded."""
    return (torch.randint(-20, 20, (count, dims)) * 0.1).to(dtype)


def same(op, *arguments, **keywords):
    return assert_as_on_cpu(op, *arguments, exact=True, **keywords)[0]


def clouds(sources, queries, dims, dtype=torch.float32):
    """The first and last few points are in no cloud."""
    return dict(
        x=points(sum(sources) + 5, dims, dtype),
        y=points(sum(queries) + 4, dims, dtype),
        ptr_x=pointers(sources) + 3,
        ptr_y=pointers(queries) + 2,
    )


@pytest.mark.parametrize("k", [1, 32, 33, 40, 41, 200])
def test_scans_with_lists_in_shared_and_global_memory(k):
    """Four queries share a scan, also where they are of different clouds."""
    pair = clouds([33, 0, 130, 1, 64, 7, 32], [6, 2, 9, 1, 0, 1, 7], 5)
    same(ops.knn, k=k, ignore_same_index=True, **pair)
    same(ops.radius, r=4.0, max_num_neighbors=k, ignore_same_index=True, **pair)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("dims", [0, 1, 8, 9, 67])
def test_scans_in_any_dimensions(dims, dtype):
    pair = clouds([70, 31], [5, 6], dims, dtype)
    same(ops.knn, k=7, **pair)
    same(ops.knn, k=7, cosine=True, **pair)
    same(ops.radius, r=1.6 * dims**0.5 + 0.1, **pair)


@pytest.mark.parametrize("k", [1, 45, 170])
def test_few_queries_share_a_scan_out(k):
    """The small clouds leave parts empty, or shorter than their lists."""
    pair = clouds([9001, 2, 0, 200], [2, 1, 1, 2], 2)
    same(ops.knn, k=k, **pair)
    same(ops.radius, r=0.4, max_num_neighbors=k, **pair)


def test_one_list_holds_a_whole_cloud():
    assert same(ops.knn, points(1500, 3), points(1, 3), 2**62).shape == (2, 1500)


@pytest.mark.parametrize("dims, dtype", [(1, torch.float32), (3, torch.float64)])
def test_tree_of_several_clouds(dims, dtype):
    """They start inside boxes, and their searches at the first, second and third level."""
    pair = clouds([45, 40_000, 0, 1, 1100, 900], [9, 210, 2, 2, 20, 20], dims, dtype)
    same(ops.knn, k=5, ignore_same_index=True, **pair)
    same(ops.radius, r=0.25, max_num_neighbors=9, ignore_same_index=True, **pair)


def test_tree_with_lists_in_global_memory():
    x, y = torch.randn(30_000, 2), torch.randn(290, 2) * 4
    same(ops.knn, x, y, 161)
    counts = same(ops.radius, x, y, 0.15, max_num_neighbors=2**40)[0].bincount()
    assert counts.min() == 0
    assert counts.max() > 160


@pytest.mark.parametrize("scale", [0, 1e-42, 1e38], ids=["equal", "subnormal", "huge"])
def test_tree_of_equal_tiny_or_huge_points(scale):
    x, y = points(33_000, 2) * scale, points(260, 2) * scale
    same(ops.nearest, y, x)
    same(ops.radius, x, y, math.inf, max_num_neighbors=2)


def test_pairs_that_cannot_be_allocated():
    with pytest.raises(RuntimeError, match=r"opwheel::knn: CUDA out of memory.* \[2, 10{13}\]"):
        ops.knn(torch.zeros(10**7, 0), torch.zeros(10**6, 0), 10**7)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "sizes, dims",
    [
        ([1, 0, 31, 32, 33, 129] * 8, 2),
        ([4096, 4097, 8192, 8193, 5], 3),
        ([700, 1, 1025], 4),
        ([300, 22_000, 0, 9000, 30_001], 3),
        ([257, 3, 700], 300),
    ],
    ids=["many", "around the registers' limit", "in memory", "all kernels", "wide"],
)
def test_fps(sizes, dims, dtype):
    src, ptr = points(sum(sizes) + 3, dims, dtype), pointers(sizes) + 1
    ratios = torch.randint(2, 14, (len(sizes),)) / tensor(sizes).clamp(min=1)
    same(ops.fps, src, ptr, ratios=ratios, seed=tensor(11))


@pytest.mark.parametrize(
    "dims, dtype", [(1, torch.float64), (3, torch.float32), (4, torch.float32)]
)
def test_fps_in_a_tree(dims, dtype):
    """Neighbouring clouds share boxes. The last has too few samples for the tree."""
    sizes = [8201, 0, 8300, 40, 9000, 8500]
    ratios = tensor([256, 0, 300, 9, 270, 5]) / tensor(sizes).clamp(min=1)
    src = points(sum(sizes) + 9, dims, dtype)
    same(ops.fps, src, pointers(sizes) + 7, ratios=ratios, seed=tensor(2))


def test_fps_in_a_tree_with_more_branches_than_threads():
    same(ops.fps, torch.rand(530_000, 1), count=4200)


def test_fps_of_more_samples_than_distinct_points():
    same(ops.fps, points(1500, 1), pointers([700, 3, 797]), ratio=0.9, seed=tensor(5))


def test_fps_of_many_large_clouds():
    same(ops.fps, points(64 * 33, 2000), pointers([33] * 64), count=3)


@pytest.mark.parametrize("scale", [0, 1e38], ids=["equal", "huge"])
@pytest.mark.parametrize("size, count", [(600, 5), (9000, 5), (9000, 256), (40_000, 5)])
def test_fps_of_equal_or_huge_points(size, count, scale):
    same(ops.fps, points(size, 2) * scale, count=count, seed=tensor(3))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("count, dims", [(1, 3), (9, 300), (5000, 3)])
def test_grid_cluster(count, dims, dtype):
    pos = points(count, dims, dtype) + torch.arange(dims)
    pos[-1, 0], pos[count // 2, 1] = -7, 9
    size = torch.full((dims,), 0.1 if dims == 3 else 100.0)
    size[-1] = 0.3
    for bounds in {}, dict(start=pos[0]), dict(end=pos[0]), dict(start=pos[0], end=pos[-1]):
        same(ops.grid_cluster, pos, size, **bounds)


@pytest.mark.parametrize("sign", [1, -1])
def test_voxel_numbers_at_the_limits_of_int64(sign):
    size, start, end = tensor([[1, 1], [0, 0], [2**32 - 1, 0]]).double()

    def number(*cells):
        return same(ops.grid_cluster, sign * tensor([cells]).double(), size, start, end).item()

    assert number(2**32 - 1, 2**31 - 1) == sign * (2**63 - 1)
    for cells in (2**32 + 1, 2**31 - 1), (0, 2**31 + 1), (0, 2**32), (2**62, 0):
        with pytest.raises(RuntimeError, match="int64 cannot number the voxels"):
            number(*cells)
