"""A small periodic force field: it trains on forces, and torch.func gives its Hessian.

It learns argon's forces from a Lennard-Jones potential, on shaken and strained copies of the
crystal. The Hessian, which it was never shown, then gives the crystal's vibrations.
Lengths are in ångström, and energies in eV.
"""

import math
from typing import Callable, NamedTuple, Tuple

import torch
from torch import Tensor, nn

from opwheel import ops

CUTOFF, LATTICE_CONSTANT, ARGON_MASS = 6.0, 5.26, 39.948
# The frequency of a spring of 1 eV per square ångström on 1 dalton.
TERAHERTZ = 15.6333


class Crystals(NamedTuple):
    pos: Tensor
    batch: Tensor
    edge_index: Tensor
    offsets: Tensor  # from atom j to its image


Potential = Callable[[Tensor, Crystals], Tensor]


def crystals(count: int, shake: float) -> Crystals:
    """Face-centred cubes of four atoms. They are smaller than the cutoff, so atoms meet images."""
    sites = torch.tensor([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]) / 2
    cell = LATTICE_CONSTANT * (torch.eye(3) + shake / 10 * torch.randn(count, 3, 3))
    pos = (sites @ cell + shake * torch.randn(count, 4, 3)).flatten(0, 1)
    batch = torch.arange(count).repeat_interleave(4)
    edge_index, shifts = ops.radius_graph_periodic(pos, CUTOFF, cell, batch=batch)
    offsets = (shifts.unsqueeze(1).to(cell) @ cell[batch[edge_index[0]]]).squeeze(1)
    return Crystals(pos, batch, edge_index, offsets)


def distances(pos: Tensor, data: Crystals) -> Tuple[Tensor, Tensor]:
    """Of each pair, and a weight that fades to 0 at the cutoff."""
    i, j = data.edge_index
    length = (pos[j] - pos[i] + data.offsets).square().sum(-1, keepdim=True).sqrt()
    return length, (1 - (length / CUTOFF) ** 8) ** 2


def lennard_jones(pos: Tensor, data: Crystals) -> Tensor:
    length, fade = distances(pos, data)
    power = (3.4 / length) ** 6
    return (2 * 0.0104 * (power * power - power) * fade).sum()


class ForceField(nn.Module):
    """Each atom sums a description of its neighbours, and turns that into an energy."""

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.pair = nn.Sequential(nn.Linear(1, width), nn.SiLU(), nn.Linear(width, width))
        self.atom = nn.Sequential(nn.Linear(width, width), nn.SiLU(), nn.Linear(width, 1))

    def forward(self, pos: Tensor, data: Crystals) -> Tensor:
        length, fade = distances(pos, data)
        pairs = self.pair((3.4 / length) ** 6) * fade
        around = ops.scatter_sum(pairs, data.edge_index[0], 0, dim_size=len(pos))
        return self.atom(around / 12).sum()


def forces(potential: Potential, data: Crystals) -> Tensor:
    return -torch.func.grad(potential)(data.pos, data)


def force_error(model: ForceField, data: Crystals, truth: Tensor) -> Tensor:
    """Squared, and relative to the forces themselves."""
    return (forces(model, data) - truth).square().mean() / truth.square().mean()


def train(model: ForceField, data: Crystals) -> None:
    truth = forces(lennard_jones, data)
    optimizer = torch.optim.LBFGS(model.parameters(), max_iter=100, line_search_fn="strong_wolfe")

    def step() -> Tensor:
        optimizer.zero_grad()
        loss = force_error(model, data, truth)
        loss.backward()
        return loss

    optimizer.step(step)


def frequencies(potential: Potential, data: Crystals) -> Tensor:
    """In terahertz. The first three move the whole crystal, and so are 0."""
    hessian = torch.func.hessian(potential)(data.pos, data).detach()
    stiffness = torch.linalg.eigvalsh(hessian.reshape(data.pos.numel(), -1))
    return (stiffness / ARGON_MASS).abs().sqrt() * TERAHERTZ


def main() -> None:
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    model = ForceField()
    train(model, crystals(32, 0.15))

    unseen = crystals(32, 0.1)
    error = math.sqrt(force_error(model, unseen, forces(lennard_jones, unseen)).item())
    print(f"The forces in other crystals are off by {error:.2%}.")

    at_rest = crystals(1, 0.0)
    truth, learnt = frequencies(lennard_jones, at_rest), frequencies(model, at_rest)
    print("The crystal's vibrations, in THz:")
    for name, each in ("truth", truth), ("learnt", learnt):
        print(f"  {name:<7}", *(f"{frequency:.2f}" for frequency in each.tolist()))
    torch.testing.assert_close(learnt, truth, rtol=0.02, atol=1e-4)


if __name__ == "__main__":
    main()
