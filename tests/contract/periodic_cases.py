import itertools
import math

import torch

from contract.case import FLOATS, Case, ints, nothing
from contract.point_cases import bad_points, batch_of, cloud_of
from support import growing_inputs as grown

TRICLINIC = [[3.0, 0.25, -0.5], [1.0, 2.5, 0.0], [-0.75, 0.5, 3.5]]
# Its shortest vectors are sums of several rows.
SKEWED = [[2.0, 0, 0], [8.5, 2, 0], [-6, 4.25, 2]]
EVERY_PBC = list(itertools.product([False, True], repeat=3))


def flags(*rows):
    return torch.tensor(rows).bool()


def structures_of(pos, cell, pbc=None, batch=None):
    """The first atom of each, its atoms, and its cell with zeros for what is not periodic."""
    cells = cell.reshape(-1, 3, 3).double()
    marks = (torch.ones(3) if pbc is None else pbc).reshape(-1, 3, 1).bool()
    labels = cloud_of(pos, None, batch)
    for label in labels.unique().tolist():
        members = (labels == label).nonzero()[:, 0]
        own = cells[label % len(cells)] * marks[label % len(marks)]
        yield members[0], pos[members].double(), own


def widths_for(cell, r):
    """How many cells to each side a ball may span, from a middle that is in the first."""
    return (r * cell.pinverse().norm(dim=0) + 0.501).floor().where(cell.any(1), cell.new_zeros(()))


def squared_distances(pos, r, cell):
    """[i, j, image], and each one's shift, in rising order: a box around the nearest image."""
    ranges = [torch.arange(-each, each + 1) for each in widths_for(cell, r).long().tolist()]
    gaps = pos[None] - pos[:, None]
    shifts = torch.cartesian_prod(*ranges) - (gaps @ cell.pinverse()).round()[:, :, None]
    return (gaps[:, :, None] + shifts @ cell).square().sum(-1), shifts.long()


def radius_graph_periodic(r, **sample):
    edges, shifts = [ints().view(2, 0)], [ints().view(0, 3)]
    for first, pos, cell in structures_of(**sample):
        squares, candidates = squared_distances(pos, r, cell)
        is_other = candidates.any(-1) | ~torch.eye(len(pos), dtype=torch.bool)[:, :, None]
        near = (squares < r * r) & is_other
        edges.append(near.nonzero()[:, :2].T + first)
        shifts.append(candidates[near])
    return torch.cat(edges, 1), torch.cat(shifts)


def samples(dtype):
    def atoms(count, extent=6):
        """In quarters, so that every distance is exact in every dtype, and many are r itself."""
        return (torch.randint(-4 * extent, 4 * extent, (count, 3)) / 4).to(dtype)

    cell, skewed, cube = (torch.tensor(x).to(dtype) for x in (TRICLINIC, SKEWED, [1.0, 1, 1]))
    cube = cube.float().diag().to(dtype)
    cells, mixed = torch.stack([cell, 0 * cell, skewed]), flags([1, 1, 1], [1, 1, 1], [1, 0, 1])
    yield dict(pos=atoms(5), r=2.5, cell=cells, pbc=mixed, batch=batch_of([2, 0, 3]))
    yield dict(pos=atoms(9), r=2.5, cell=cells, pbc=mixed, batch=batch_of([9]))
    yield dict(pos=atoms(4), r=2.0, cell=cells.flatten(0, 1), batch=batch_of([1, 0, 3]))
    yield dict(pos=atoms(9, 2), r=2.0, cell=cell[None], pbc=mixed, batch=batch_of([3, 2, 4]))
    yield dict(pos=atoms(6, 30), r=3.0, cell=cell)
    yield dict(pos=atoms(3), r=3.0, cell=skewed)
    yield dict(pos=atoms(1), r=3.0, cell=cube)
    yield dict(pos=atoms(4), r=1.0, cell=cube.long(), pbc=ints(0, 1, 1))
    # A slab, a wire and a molecule, without the vectors that they do not need.
    for pbc in flags([1, 1, 0], [0, 0, 1], [0, 0, 0]):
        yield dict(pos=atoms(12, 2), r=2.5, cell=cell * pbc[:, None], pbc=pbc)
    yield dict(pos=atoms(4), r=math.inf, cell=cell, pbc=flags(0, 0, 0))
    # Enough images for bins, and then more neighbours than are ranked.
    yield dict(pos=atoms(120), r=2.5, cell=cell.double() * 1.5)
    yield dict(pos=atoms(8, 1), r=3.75, cell=cube, pbc=flags(1, 0, 1))
    yield dict(pos=atoms(3, 1), r=0.0, cell=cell)
    yield dict(pos=atoms(0), r=3.0, cell=cell)
    yield dict(pos=atoms(0), r=2.0, cell=cells[:0], batch=ints())


def large():
    cells = torch.tensor([TRICLINIC, SKEWED, TRICLINIC]) * torch.tensor([6, 2, 1.0])[:, None, None]
    return dict(pos=torch.randn(3100, 3) * 30, r=2.0, cell=cells, batch=batch_of([3000, 90, 10]))


def bad():
    cell = torch.tensor(TRICLINIC)

    def with_row(row):
        return dict(cell=torch.cat([cell[:2], row[None]]))

    yield from list(bad_points("pos", 5, 3))[:2]
    yield dict(pos=torch.zeros(5, 2)), r"pos must have shape \[5, 3\], but has shape \[5, 2\]"
    yield dict(pos=torch.zeros(15)), "pos must be 2-dimensional"
    yield dict(pos=torch.zeros(5, 3).long()), "pos must be float16, .* but is int64"
    far = torch.zeros(5, 3).index_fill(0, ints(1), 1e20)
    yield dict(pos=far), r"pos holds \[1e\+20, .* at position 1, which is too far from its cell"
    yield dict(r=-1.0), "r must be at least 0, but is -1"
    yield dict(r=math.nan), "r must be at least 0, but is nan"
    for r in 1e5, 1e200, math.inf:
        yield dict(r=r), "r is .*, which gives at least .* pairs: there is not enough memory"
    yield dict(cell=torch.ones(3)), r"cell must have shape \[3, 3\], .* but has shape \[3\]"
    yield dict(cell=torch.ones(4, 3)), r"cell must have shape .* but has shape \[4, 3\]"
    yield dict(cell=cell.expand(2, 3, 3)), "cell .* is for 2 structures, but batch holds 2"
    yield dict(batch=None), "cell .* is for 3 structures, but there is no batch"
    yield with_row(cell[2] * math.inf), "cell must be finite, but holds -inf in row 2 of cell 0"
    yield dict(cell=cell.double() * 1e200), r"cell must be within 1e\+100, but holds 3e\+200"
    for row in 0 * cell[0], cell[0], cell[0] - 2 * cell[1], 0.3 * cell[0] + 0.7 * cell[1]:
        yield with_row(row), r"cell is singular for structure 0, .* are \[3, 0.25, -0.5\], "
    yield dict(batch=batch_of([2, 1, 2])), "cell is singular for structure 1"
    yield dict(pbc=flags(1, 1)), r"pbc must have shape \[3\] or \[B, 3\], but has shape \[2\]"
    yield dict(pbc=torch.ones(3)), "pbc must be bool or of integers, but is float32"
    yield dict(pbc=ints(0, 1, 2)), "pbc must hold 0 or 1, but holds 2 at position 2"
    yield dict(pbc=torch.ones(2, 3).bool()), "pbc .* is for 2 structures, but batch holds 2"
    yield dict(pbc=torch.ones(4, 3).bool()), r"pbc has shape \[4, 3\], but cell is for 3"
    yield dict(batch=ints(0, 0)), r"batch must have shape \[5\]"
    yield dict(batch=ints(0, 2, 0, 2, 2)), "batch must be sorted, but falls from 2 to 0"
    yield dict(batch=ints(-1, 0, 0, 2, 2)), "batch must not be negative, but holds -1"


def extreme():
    def pair(first, second, side, r, dtype=torch.float64):
        pos = torch.tensor([[first, 0, 0], [second, 0, 0]], dtype=dtype)
        return dict(pos=pos, r=r, cell=torch.eye(3, dtype=dtype) * side)

    def at_shift(shift):
        return [[[0, 1], [1, 0]], [[shift, 0, 0], [-shift, 0, 0]]]

    nowhere = [[[], []], []]
    # 2^48 is 1 past a multiple of 3.
    yield pair(0.5, 2.0**48, 3, 0.75, torch.float32), at_shift(-(2**48 // 3))
    yield pair(0.5, 2.0**48, 3, 0.5, torch.float32), nowhere
    # Here the product of shift and side has more digits than float64.
    side, shift = 1 + 2.0**-30, 2**40 + 1
    yield pair(0, 2.0**40 + 1025, side, 2.0**-30), nowhere
    yield pair(0, 2.0**40 + 1025, side, 2.0**-30 * 1.0001), at_shift(-shift)
    # Squares that leave float32, and then float64.
    for unit, dtype in (2.0**100, torch.float32), (2.0**-100, torch.float32):
        yield pair(0, 7 * unit, 8 * unit, 1.5 * unit, dtype), at_shift(-1)
        yield pair(0, 7 * unit, 8 * unit, unit, dtype), nowhere
    yield pair(0, 1e-200, 1, 1.5e-200), at_shift(0)
    yield pair(0, 1e-200, 1, 1e-200), nowhere
    yield pair(7, 7, 3, 5e-324), at_shift(0)
    yield pair(-1e-3, 1e-3, 1e90, 2.1e-3), at_shift(0)


def growing(n):
    cell = torch.tensor(TRICLINIC)
    yield dict(pos=grown.rows(n), r=1.5, cell=cell)
    cells, pbc = cell + torch.rand(n + 2, 3, 3) / 4, torch.rand(n + 2, 3) < 0.7
    yield dict(pos=grown.rows(2 * n), r=2.5, cell=cells, pbc=pbc, batch=grown.index(n))


def calls(n):
    yield from growing(n)
    for pbc in True, False, [True, False, True], (False, True, True):
        yield grown.rows(n), 1.5, torch.tensor(TRICLINIC), pbc


def cases():
    yield Case(
        "radius_graph_periodic",
        radius_graph_periodic,
        samples,
        large,
        bad,
        dtypes=FLOATS,
        data=None,
        indices=("batch",),
        long=nothing,
        extreme=extreme,
        growing=growing,
        calls=dict(radius_graph_periodic=calls),
    )
