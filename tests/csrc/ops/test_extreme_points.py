"""Whole clouds of extreme points, against Python's exact arithmetic."""

import random
from fractions import Fraction

import pytest
import torch
from torch import tensor

from contract.extreme_points import EPOCH, HIGHEST, LOWEST
from contract.point_cases import lattice
from opwheel import ops


def clumps(count):
    """Near points, with many ties, around places that are far apart."""
    places = tensor([LOWEST, 0, EPOCH, HIGHEST - 12])
    return places[torch.randint(4, (count, 2))] + lattice(torch.int64, count, 2, extent=5)


def exact_distances(sources, queries):
    sources, queries = (
        [[x if isinstance(x, int) else Fraction(x) for x in point] for point in each.tolist()]
        for each in (sources, queries)
    )
    return [[sum((a - b) ** 2 for a, b in zip(s, q)) for s in sources] for q in queries]


QUERIES = {
    "integers": lambda: clumps(20),
    "whole floats": lambda: clumps(20).clamp(-(2**62), 2**62).float(),
    "fractions": lambda: clumps(20).double() + 0.3,
    "any float": lambda: clumps(20).double() * tensor([1e-300, 1e280], dtype=torch.float64),
}


@pytest.mark.parametrize("kind", QUERIES)
def test_searches_among_integers(kind):
    x, y = clumps(150), QUERIES[kind]()
    rows = exact_distances(x, y)
    by_distance = [sorted(range(len(x)), key=row.__getitem__)[:7] for row in rows]
    assert ops.knn(x, y, 7)[1].view(-1, 7).tolist() == by_distance
    assert ops.nearest(y, x).tolist() == [row[0] for row in by_distance]
    for r in 2.5, 3.0, float(EPOCH):
        near = [[i for i, each in enumerate(row) if each < Fraction(r) ** 2][:4] for row in rows]
        pairs = [[query, source] for query, row in enumerate(near) for source in row]
        assert ops.radius(x, y, r, max_num_neighbors=4).T.tolist() == pairs


def test_fps_of_integers():
    points = clumps(120)
    rows, picked = exact_distances(points, points), [0]
    while len(picked) < len(points):
        left = [i for i in range(len(points)) if i not in picked]
        picked.append(max(left, key=lambda i: min(rows[i][j] for j in picked)))
    assert ops.fps(points, ratio=1.0, random_start=False).tolist() == picked


@pytest.mark.parametrize(
    "dtype, scale",
    [(torch.float32, 2.0**e) for e in (100, -140)]
    + [(torch.float64, 2.0**e) for e in (1000, 448, -452, -1070)]
    + [(torch.int64, 2**58)],
)
def test_scale_changes_nothing(dtype, scale):
    x, y = lattice(dtype, 200, 3), lattice(dtype, 70, 3)
    batch_x, batch_y = torch.arange(200) // 150 * 2, torch.arange(70) // 30

    def results(x, y, unit):
        torch.manual_seed(1)
        return (
            ops.knn(x, y, 5, batch_x, batch_y),
            ops.knn_graph(x, 3, batch_x),
            ops.radius(x, y, 3.0 * unit, batch_x, batch_y, 6),
            ops.fps(x, batch_x, 0.5),
        )

    torch.testing.assert_close(results(x * scale, y * scale, scale), results(x, y, 1))


@pytest.mark.parametrize("size", [7, 10**9, 2**55 + 1, 4.25, 1e9 + 0.1])
def test_voxels_of_integers(size):
    draw = random.Random(0).randrange
    edges = [int(draw(1, int(2**64 / size) - 1) * Fraction(size)) for _ in range(100)]
    offsets = [0] + [edge + step for edge in edges for step in (-1, 0, 1)]
    sizes = tensor([size], dtype=torch.float64 if isinstance(size, float) else torch.int64)
    cells = ops.grid_cluster(tensor([LOWEST + each for each in offsets]), sizes)
    assert cells.tolist() == [each // Fraction(size) for each in offsets]


@pytest.mark.beyond_emulation
def test_many_timestamps():
    """A search of all pairs would take minutes."""
    stamps = torch.cat([tensor([0]), EPOCH + torch.arange(200_000) ** 2])
    assert torch.equal(ops.knn_graph(stamps, 1)[0, 2:], torch.arange(1, 200_000))
