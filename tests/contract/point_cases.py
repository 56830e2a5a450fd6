import math

import numpy
import torch

from contract import extreme_points
from contract.case import FLOATS, INTEGERS, Case, also_in_pyg, ints, nothing, pointers
from support import growing_inputs as grown

CLOUDS = "ptr_x", "ptr_y", "batch_x", "batch_y"


def rows_of(points):
    return points.reshape(len(points), points.shape[1:].numel()).double()


def cloud_of(points, ptr, batch):
    """-1 for a point of no cloud."""
    if ptr is None:
        return torch.zeros(len(points), dtype=torch.int64) if batch is None else batch.long()
    clouds = torch.full((len(points),), -1)
    for cloud in range(len(ptr) - 1):
        clouds[ptr[cloud] : ptr[cloud + 1]] = cloud
    return clouds


def squared_distances(
    x, y, ptr_x=None, ptr_y=None, batch_x=None, batch_y=None, cosine=False, ignore_same_index=False
):
    """[y, x], and infinite for a pair that does not count."""
    sources, queries = rows_of(x), rows_of(y)
    if cosine:
        sources, queries = (each / each.norm(dim=1, keepdim=True) for each in (sources, queries))
    distances = sum(
        ((queries[:, d, None] - sources[:, d]) ** 2 for d in range(sources.size(1))),
        queries[:, :0] @ sources[:, :0].T,
    )
    own = cloud_of(y, ptr_y, batch_y)[:, None]
    distances[(own != cloud_of(x, ptr_x, batch_x)) | (own < 0)] = math.inf
    if ignore_same_index:
        distances.diagonal().fill_(math.inf)
    return distances


def knn(k, **sample):
    distances, order = squared_distances(**sample).sort(dim=1, stable=True)
    query, rank = distances[:, :k].isfinite().nonzero().unbind(1)
    return torch.stack([query, order[query, rank]])


def radius(r, max_num_neighbors, **sample):
    near = squared_distances(**sample) < r * r
    return (near & (near.cumsum(1) <= max_num_neighbors)).nonzero().T


def nearest(x, y, ptr_x=None, ptr_y=None, batch_x=None, batch_y=None):
    return knn(1, x=y, y=x, ptr_x=ptr_y, ptr_y=ptr_x, batch_x=batch_y, batch_y=batch_x)[1]


def fps(src, ptr=None, batch=None, ratio=None, ratios=None, count=None, seed=None):
    assert seed is None, "tests/csrc/ops/test_random.py covers random starts"
    clouds, picked = cloud_of(src, ptr, batch), []
    for cloud in clouds[clouds >= 0].unique().tolist():
        members = (clouds == cloud).nonzero()[:, 0]
        points, distances = rows_of(src)[members], torch.full(members.shape, math.inf).double()
        if ratios is not None:
            ratio = ratios.flatten()[cloud if ratios.numel() > 1 else 0].item()
        size = len(members)
        if count is None:
            wanted = max(math.ceil(numpy.float32(size) * numpy.float32(min(ratio, 1))), ratio > 0)
        for _ in range(wanted if count is None else min(count, size)):
            furthest = distances.argmax()
            picked.append(members[furthest])
            distances = distances.minimum((points - points[furthest]).square().sum(1))
            distances[furthest] = -1
    return ints(*picked)


def grid_cluster(pos, size, start=None, end=None):
    points = rows_of(pos)
    if not len(points):
        return ints()
    start, end = points.amin(0) if start is None else start, points.amax(0) if end is None else end
    size, start, end = size.flatten(), start.flatten(), end.flatten()
    numbers, step = torch.zeros(len(points), dtype=torch.int64), 1
    for dim in range(points.size(1)):
        numbers += ((points[:, dim] - start[dim]) / size[dim]).long() * step
        step *= int((end[dim] - start[dim]) / size[dim]) + 1
    return numbers


def lattice(dtype, *shape, extent=12):
    """Whole numbers, so that every distance is exact in every dtype, and many tie."""
    return torch.randint(2 if dtype == torch.bool else extent, shape).to(dtype)


def batch_of(sizes):
    return torch.arange(len(sizes)).repeat_interleave(ints(*sizes))


def cloud_pairs(dtype):
    """Each cloud of x that is empty is so in y too."""

    def pair(sources, queries, *dims, by=None, extent=12):
        x, y = (lattice(dtype, sum(sizes), *dims, extent=extent) for sizes in (sources, queries))
        divide = {"ptr": pointers, "batch": batch_of}.get(by)
        return dict(
            x=x, y=y, **({f"{by}_x": divide(sources), f"{by}_y": divide(queries)} if by else {})
        )

    yield pair([3, 2], [1, 2], 2, by="ptr")
    yield pair([5, 0, 17, 4], [2, 0, 40, 0], 3, by="batch")
    yield pair([30], [9])
    yield pair([20], [9], 2, 2)
    # Trees of two and three levels, next to a cloud that is scanned.
    yield pair([300, 20, 65], [70, 70, 64], 3, by="ptr")
    yield pair([1000], [80], 2, extent=60)
    yield pair([200], [70], 3, extent=1)
    yield pair([90], [45], 37, extent=3)
    yield pair([4], [0], 3)
    yield pair([0], [0], 3, by="batch")
    yield pair([4], [3], 0)


def searches(dtype):
    yield from cloud_pairs(dtype)
    points = lattice(dtype, 150, 2)
    yield dict(x=points, y=points, ignore_same_index=True)
    yield dict(x=points, y=points.clone(), ptr_x=ints(3, 90, 140), ptr_y=ints(10, 80, 100))
    yield dict(x=points[:0], y=points)


def knn_samples(dtype):
    for sample in searches(dtype):
        for k in 2, 1, 17, 70, 0:
            yield dict(sample, k=k)
    if dtype == torch.float64:
        for dims in 3, 20:
            yield dict(
                x=torch.randn(200, dims).double(),
                y=torch.randn(70, dims).double(),
                k=5,
                cosine=True,
            )


def radius_samples(dtype):
    for sample in searches(dtype):
        for r, cap in (
            (5.0, 3),
            (3.0, 32),
            (7.0, 70),
            (math.inf, 5),
            (2.0, 2**40),
            (0.0, 4),
            (3.0, 0),
        ):
            yield dict(sample, r=r, max_num_neighbors=cap)


def swapped(sample):
    other = {"x": "y", "y": "x"}
    return {name[:-1] + other[name[-1]]: value for name, value in sample.items()}


def fps_samples(dtype):
    yield dict(src=lattice(dtype, 7, 2), ptr=ints(0, 3, 7), ratio=0.5)
    yield dict(src=lattice(dtype, 50), ptr=ints(0, 50), ratio=0.3)
    yield dict(src=lattice(dtype, 40, 2, 2), ptr=ints(2, 2, 19, 35), ratios=torch.tensor(0.5))
    yield dict(src=lattice(dtype, 40, 3), ptr=ints(0, 16, 40), ratios=torch.tensor([1.5, 0.125]))
    yield dict(src=lattice(dtype, 40, 3), batch=batch_of([1, 0, 39]), ratios=torch.tensor([0.75]))
    yield dict(src=lattice(dtype, 800, 3), batch=batch_of([3, 600, 197]), count=140)
    yield dict(src=lattice(dtype, 300, 20, extent=3), count=30)
    yield dict(src=lattice(dtype, 5, 3), ratio=0.0)
    yield dict(src=lattice(dtype, 5, 0), count=2)
    yield dict(src=lattice(dtype, 0, 3), count=4)


def grid_samples(dtype):
    size = torch.tensor([2, 4, 1]).to(dtype)
    bounds = dict(start=torch.tensor([0, 1, 0]).to(dtype), end=torch.tensor([20, 9, 30]).to(dtype))
    yield dict(pos=lattice(dtype, 9, 3), size=size, **bounds)
    yield dict(pos=lattice(dtype, 50, 3), size=size)
    yield dict(pos=lattice(dtype, 50, 3), size=size.float() / 4, start=bounds["start"])
    yield dict(pos=lattice(dtype, 50), size=size[:1], end=bounds["end"][:1])
    yield dict(pos=lattice(dtype, 0, 3), size=size)
    yield dict(pos=lattice(dtype, 3, 0), size=size[:0])


def large_pair():
    """One cloud is large enough for its queries to be sorted."""
    sizes = [66_000, 500], [3000, 500]
    return dict(
        x=torch.rand(66_500, 3),
        y=torch.rand(3500, 3),
        ptr_x=pointers(sizes[0]),
        ptr_y=pointers(sizes[1]),
    )


def bad_points(name, rows, dims):
    for value in math.nan, math.inf:
        points = torch.zeros(rows, dims)
        points[1, 1] = value
        yield {name: points}, f"{name} must be finite, but holds {value} at position 1"
    yield {name: torch.zeros(())}, f"{name} must be at least 1-dimensional"


def bad_clouds(name, ptr, batch, rows):
    yield (
        {ptr: ints(0, 2, 9)},
        f"{ptr} holds 9 at position 2, but the count of points in {name} is {rows}",
    )
    yield {ptr: ints(0, 3, 2)}, f"{ptr} must be sorted, but falls from 3 to 2 at position 2"
    yield {ptr: ints()}, f"{ptr} must not be empty"
    yield from bad_points(name, rows, 2)
    zeros = torch.zeros(rows, dtype=torch.int64)
    yield {batch: zeros}, f"give {ptr} or {batch}, not both"
    yield {ptr: None, batch: zeros[1:]}, rf"{batch} must have shape \[{rows}\]"
    yield {ptr: None, batch: zeros - 1}, f"{batch} must not be negative, but holds -1"
    yield {ptr: None, batch: torch.arange(rows).flip(0)}, f"{batch} must be sorted"
    for value in 0.5, math.nan, math.inf:
        yield {ptr: None, batch: zeros + value}, f"{batch} must hold whole .* {value} at position 0"


def bad_pair(rows_x, rows_y):
    yield from bad_clouds("x", "ptr_x", "batch_x", rows_x)
    yield from bad_clouds("y", "ptr_y", "batch_y", rows_y)
    yield (
        dict(y=torch.zeros(rows_y, 3)),
        rf"y has shape \[{rows_y}, 3\], so its points do not match",
    )
    yield dict(ptr_y=None), "x and y must have as many clouds, but ptr_x makes 2 and y has no batch"


def growing_pair(n, **more):
    return dict(x=grown.rows(n), y=grown.rows(n + 1), **more)


def with_one_cloud(name, sample):
    if name.startswith("pyg::"):
        return sample
    return {**{f"ptr_{xy}": ints(0, len(sample[xy])) for xy in "xy"}, **sample}


def fps_for_upstream(name, sample):
    sample = dict(sample, random_start="seed" in sample)
    if name == "torch_cluster::fps" and "ratio" in sample:
        sample["ratios"] = torch.tensor(sample.pop("ratio"))
    return sample


def fps_calls(n):
    yield (grown.rows(n),)
    yield grown.rows(n), grown.clouds(n), torch.tensor(0.25), False
    yield grown.rows(n), None, None, True, None, [0, 5, 9], 4
    yield grown.rows(n), None, None, True, None, None, 20


def cases():
    search = dict(data=None, indices=CLOUDS, labels=("batch_x", "batch_y"))
    yield Case(
        "knn",
        knn,
        knn_samples,
        lambda: dict(large_pair(), k=9),
        lambda: [*bad_pair(5, 3), (dict(k=-1), "k must be at least 0, but is -1")],
        long=extreme_points.long_knn,
        extreme=extreme_points.knn,
        growing=lambda n: [growing_pair(n, k=4)],
        upstream=also_in_pyg("torch_cluster::knn", "x y ptr_x ptr_y k cosine=False num_workers=1"),
        calls=dict(
            knn=lambda n: [
                growing_pair(n, k=4),
                growing_pair(n, k=4, batch_x=grown.clouds(n), batch_y=grown.clouds(n + 1)),
            ],
            knn_graph=lambda n: [(grown.rows(n), 4, grown.clouds(n))],
        ),
        **search,
    )
    yield Case(
        "radius",
        radius,
        radius_samples,
        lambda: dict(large_pair(), r=0.05, max_num_neighbors=32),
        lambda: [
            *bad_pair(5, 3),
            (dict(r=-1.0), "r must be at least 0, but is -1"),
            (dict(r=math.nan), "r must be at least 0, but is nan"),
            (dict(max_num_neighbors=-1), "max_num_neighbors must be at least 0, but is -1"),
        ],
        long=extreme_points.long_radius,
        extreme=extreme_points.radius,
        growing=lambda n: [growing_pair(n, r=1.0, max_num_neighbors=4)],
        upstream=also_in_pyg(
            "torch_cluster::radius",
            "x y ptr_x ptr_y r max_num_neighbors num_workers=1 ignore_same_index=False",
        ),
        calls=dict(radius_graph=lambda n: [(grown.rows(n), 1.0, grown.clouds(n))]),
        **search,
    )
    yield Case(
        "nearest",
        nearest,
        lambda dtype: map(swapped, cloud_pairs(dtype)),
        lambda: swapped(large_pair()),
        lambda: [
            *bad_pair(3, 5),
            (dict(ptr_y=ints(0, 5, 5)), "cloud 1 has points in x, but none in y"),
            (dict(ptr_x=ints(0, 1, 2)), "ptr_x must run from 0 to 3, but runs from 0 to 2"),
        ],
        long=extreme_points.long_nearest,
        extreme=extreme_points.nearest,
        growing=lambda n: [growing_pair(n)],
        upstream=also_in_pyg("torch_cluster::nearest", "x y ptr_x ptr_y"),
        for_upstream=with_one_cloud,
        **search,
    )
    yield Case(
        "fps",
        fps,
        fps_samples,
        lambda: dict(
            src=torch.rand(30_000, 3),
            ptr=ints(0, 9000, 9100, 30_000),
            ratio=0.1,
            seed=torch.tensor(7),
        ),
        lambda: [
            *bad_clouds("src", "ptr", "batch", 7),
            (dict(ratio=-0.5), "ratio must be finite and at least 0, but is -0.5"),
            (dict(ratio=math.nan), "ratio must be finite and at least 0, but is nan"),
            (dict(ratio=None, ratios=torch.ones(3)), r"ratios must have shape \[2\], but .* \[3\]"),
            (dict(ratio=None, count=-1), "count must be at least 0, but is -1"),
            (dict(count=2), "one of ratio, ratios and count, but 2 were given"),
            (dict(seed=ints(1, 2)), r"seed must have shape \[\], but has shape \[2\]"),
        ],
        data=None,
        indices=("ptr", "batch"),
        long=extreme_points.long_fps,
        extreme=extreme_points.fps,
        labels=("batch",),
        growing=lambda n: [dict(src=grown.rows(n), ptr=ints(0, 5, n), ratio=0.5, seed=True)],
        upstream={
            "torch_cluster::fps": "src ptr ratios random_start",
            "pyg::fps": "src ptr ratio random_start",
        },
        for_upstream=fps_for_upstream,
        calls=dict(fps=fps_calls),
    )
    yield Case(
        "grid_cluster",
        grid_cluster,
        grid_samples,
        lambda: dict(pos=torch.rand(100_000, 3), size=torch.full((3,), 0.01)),
        lambda: [
            (dict(size=torch.ones(2)), r"size has shape \[2\], but the points have 3 coordinates"),
            (
                dict(size=torch.tensor([1.0, 0, 1])),
                "size must be positive, but holds 0 at position 1",
            ),
            (dict(start=torch.full((3,), math.nan)), "start must be finite, but holds nan"),
            (dict(size=torch.full((3,), 1e-9)), "size is too small for the extent of pos"),
            *bad_points("pos", 9, 3),
        ],
        dtypes=FLOATS + INTEGERS[:-1],
        data=None,
        long=nothing,
        extreme=extreme_points.grid_cluster,
        growing=lambda n: [dict(pos=grown.rows(n), size=torch.rand(3) + 0.5)],
        upstream=dict.fromkeys(["torch_cluster::grid", "pyg::grid_cluster"], "pos size start end"),
    )
