"""radius_graph_periodic on cells and atoms that are awkward, against sums over images."""

import itertools
import math
import re

import numpy
import pytest
import torch

from contract.case import ints
from contract.periodic_cases import EVERY_PBC, SKEWED, TRICLINIC, flags, radius_graph_periodic
from contract.point_cases import batch_of
from contract.running import assert_identical
from opwheel import ops

CELL = torch.tensor(TRICLINIC, dtype=torch.float64)
EYE = torch.eye(3, dtype=torch.float64)
OPEN = flags(0, 0, 0)


def rows_of(edges, shifts):
    return [tuple(row) for row in torch.cat([edges.T, shifts], 1).tolist()]


def assert_as_the_sum_over_images(**call):
    found = ops.radius_graph_periodic(**call)
    assert len(found[1])
    assert_identical(found, radius_graph_periodic(**call))


def rotation():
    return torch.linalg.qr(torch.randn(3, 3, dtype=torch.float64))[0]


def grid(*sizes):
    return torch.cartesian_prod(*map(torch.arange, sizes)).double()


def test_the_order_is_by_atoms_and_then_shifts():
    pos, cell = torch.tensor([[0.0, 0, 0], [0.5, 0, 0]]), torch.tensor([1.0, 9, 9]).diag()
    edges, shifts = ops.radius_graph_periodic(pos, 1.1, cell)
    assert edges.tolist() == [[0, 0, 0, 0, 1, 1, 1, 1], [0, 0, 1, 1, 0, 0, 1, 1]]
    assert shifts.tolist() == [[x, 0, 0] for x in (-1, 1, -1, 0, 0, 1, -1, 1)]


@pytest.mark.parametrize("pbc", EVERY_PBC, ids=str)
@pytest.mark.parametrize("cell", [TRICLINIC, SKEWED], ids=["triclinic", "skewed"])
def test_turned_cells_along_any_axes(cell, pbc, isa):
    cell = torch.tensor(cell).double() @ rotation()
    for count, scale, r in (3, 0.8, 4.0), (70, 1.5, 2.9):
        pos = torch.randn(count, 3)
        assert_as_the_sum_over_images(pos=pos, r=r, cell=cell * scale, pbc=flags(*pbc))


@pytest.mark.parametrize("pbc", [(1, 1, 1), (1, 0, 1), (0, 0, 0)], ids=str)
def test_atoms_in_many_bins(pbc, isa):
    pos = torch.rand(560, 3).double() @ CELL * 5
    assert_as_the_sum_over_images(pos=pos, r=1.9, cell=CELL * 5, pbc=flags(*pbc))


def test_hundreds_of_neighbours_stay_in_order(isa):
    assert_as_the_sum_over_images(pos=torch.randn(150, 3), r=2.9, cell=CELL)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_pairs_at_r_come_in_both_directions_or_neither(dtype, isa):
    """Whole shells of a crystal lie at r, where each pair's own rounding decides."""
    turn, sites = rotation(), grid(6, 6, 6)
    cell = (6.6 * turn).to(dtype)
    pos = ((sites + 6 * torch.randint(-3, 4, sites.shape)) * 1.1 @ turn).to(dtype)
    for r, inside, shell in (1.1, 0, 6), (1.1 * math.sqrt(2), 6, 12), (2.2, 26, 6):
        edges, shifts = ops.radius_graph_periodic(pos, r, cell)
        assert inside < len(shifts) / len(pos) < inside + shell
        assert rows_of(edges, shifts) == sorted(rows_of(edges.flip(0), -shifts))


def test_a_pair_at_exactly_r_is_left_out_whatever_the_cell(isa):
    for _ in range(20):
        cell, pos = CELL @ rotation(), torch.randint(40, (1, 3)) / 8 + ints(0, 1)[:, None] * EYE[0]
        assert not len(ops.radius_graph_periodic(pos, 1.0, cell)[1])
        assert len(ops.radius_graph_periodic(pos, math.nextafter(1, 2), cell)[1]) == 2


@pytest.mark.parametrize("distance", [1e3, 1e6])
def test_float32_atoms_far_outside_the_cell(distance):
    pos = torch.randn(40, 3) * distance
    assert_as_the_sum_over_images(pos=pos, r=3.0, cell=(CELL @ rotation()).float())


@pytest.mark.parametrize("shear", [3, 1000, 30_000])
def test_another_basis_of_the_lattice_only_renames_the_shifts(shear):
    change = ints(1, 0, 0, shear, 1, 0, -shear, shear + 1, 1).view(3, 3)[[2, 0, 1]]
    pos = torch.randn(30, 3).double() * 4
    edges, shifts = ops.radius_graph_periodic(pos, 4.0, change.double() @ CELL)
    assert rows_of(edges, shifts) == sorted(rows_of(edges, shifts))
    expected = radius_graph_periodic(4.0, pos=pos, cell=CELL)
    assert sorted(rows_of(edges, shifts @ change)) == rows_of(*expected)


def test_a_cell_that_only_rounding_keeps_from_being_flat_is_singular():
    for dtype, _ in itertools.product([torch.float32, torch.float64], range(50)):
        plane = torch.randn(2, 3, dtype=dtype) * 5
        cell = torch.cat([plane, torch.randn(1, 2, dtype=dtype) @ plane])
        with pytest.raises(RuntimeError, match="cell is singular for structure 0"):
            ops.radius_graph_periodic(torch.zeros(1, 3), 1e-3, cell)


def test_batch_ids_only_name_structures_that_share_a_cell():
    pos, batch = torch.randn(30, 3), batch_of([10, 0, 19, 1])
    expected = radius_graph_periodic(3.0, pos=pos, cell=CELL, batch=batch)
    for ids in (batch + 1) * 10**15, batch.float():
        assert_identical(ops.radius_graph_periodic(pos, 3.0, CELL, batch=ids), expected)


@pytest.mark.parametrize(
    "pbc, marks",
    [
        (True, [1, 1, 1]),
        (False, [0, 0, 0]),
        (numpy.True_, [1, 1, 1]),
        ((True, False, True), [1, 0, 1]),
        ([0, 1, 1], [0, 1, 1]),
        ([[True, False, False]], [1, 0, 0]),
        (numpy.array([True, True, False]), [1, 1, 0]),
        (numpy.array([True, True, False])[::-1], [0, 1, 1]),
        ((numpy.True_, numpy.False_, numpy.True_), [1, 0, 1]),
        ([numpy.array([False, True, False])], [0, 1, 0]),
    ],
    ids=str,
)
def test_pbc_as_plain_values(pbc, marks):
    pos = torch.randn(9, 3)
    expected = radius_graph_periodic(3.0, pos=pos, cell=CELL, pbc=flags(*marks))
    assert_identical(ops.radius_graph_periodic(pos, 3.0, CELL, pbc), expected)


def test_forces_and_stress_flow_past_the_list():
    def energy(pos, cell):
        (i, j), shifts = ops.radius_graph_periodic(pos, 3.0, cell)
        assert not (i.requires_grad or shifts.requires_grad)
        return (3 - (pos[j] - pos[i] + shifts.double() @ cell).norm(dim=1)).pow(3).sum()

    leaves = torch.randn(4, 3).double().requires_grad_(), CELL.clone().requires_grad_()
    assert torch.autograd.gradcheck(energy, leaves)


@pytest.mark.parametrize("dims, ball", [(1, 2), (2, math.pi), (3, 4 / 3 * math.pi)])
def test_a_refusal_does_not_overstate_the_pairs(dims, ball):
    """Else it could refuse a result that fits."""
    atoms, r, vectors = 7, 1e14 ** (1 / dims), CELL[:dims]
    pairs = atoms**2 * ball * r**dims / (vectors @ vectors.T).det().sqrt()
    with pytest.raises(RuntimeError, match="not enough memory") as refusal:
        ops.radius_graph_periodic(torch.randn(atoms, 3), r, CELL, torch.arange(3) < dims)
    assert pairs / 2 < float(re.search(r"at least (\S+) pairs", str(refusal.value))[1]) <= pairs


def dimers(sites):
    """Two atoms half a unit apart, at sites that are further apart than 2."""
    return torch.stack([sites, sites + EYE[0] / 2], 1).flatten(0, 1)


MANY = 500_000
# Each has a million atoms, whose pairs could not all be tried in minutes.
SPARSE = {
    "a molecule in a huge cell": lambda: (grid(100, 100, 50) * 3 - 99, EYE * 1e30),
    "a molecule without a cell": lambda: (grid(100, 100, 50) * 3, EYE * 0, OPEN),
    "a slab under a huge vacuum": lambda: (grid(1000, 500, 1) * 3, ints(3000, 1500, 10**12).diag()),
    "a chain": lambda: (grid(1, 1, MANY) * 3, EYE * 3 * MANY, flags(0, 0, 1)),
    "a thin gas": lambda: (grid(100, 100, 50) * 2**20, EYE * 2**30),
    "far outliers": lambda: (grid(1, 1000, 500) * 3 * 1.5 ** grid(1, 1000, 500)[:, 2:], EYE, OPEN),
    "a skewed cell": lambda: (grid(100, 100, 50) * 3, (EYE + EYE.roll(1, 0).tril() * 999) * 300),
    "far atoms": lambda: (grid(100, 100, 50) * (3 + 300 * 10**7), EYE * 300),
    "tiny structures": lambda: (torch.zeros(MANY, 3), EYE * 3, None, torch.arange(2 * MANY) // 2),
}


@pytest.mark.beyond_emulation
@pytest.mark.parametrize("kind", SPARSE)
def test_time_follows_the_atoms_and_not_their_square(kind):
    sites, *rest = SPARSE[kind]()
    edges, shifts = ops.radius_graph_periodic(dimers(sites), 1.0, *rest)
    atoms = torch.arange(2 * MANY)
    assert torch.equal(edges, torch.stack([atoms, atoms ^ 1]))
    assert not shifts.any()


@pytest.mark.beyond_emulation
def test_more_pairs_than_are_counted_at_once():
    count = 3000
    edges, shifts = ops.radius_graph_periodic(torch.rand(count, 3), 2.0, EYE * 9)
    assert torch.equal(edges, (~torch.eye(count, dtype=torch.bool)).nonzero().T)
    assert not shifts.any()
