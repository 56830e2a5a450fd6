"""A small GNN on Zachary's karate club, run in Python and in the C++ host.

The model calls torch_sparse:: and torch_scatter:: ops by those names, as files made with PyTorch
Geometric do. Neither package is needed. The graph is from W. W. Zachary, "An information flow model
for conflict and fission in small groups" (1977), as NetworkX ships it.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Tuple

import networkx
import torch
from torch import Tensor, nn

import opwheel


class Gnn(nn.Module):
    """Two layers: the mean over each member's friends, then the maximum."""

    def __init__(self, features: int, hidden: int, classes: int) -> None:
        super().__init__()
        self.first = nn.Linear(features, hidden)
        self.second = nn.Linear(hidden, classes)

    def forward(self, x: Tensor, row: Tensor, col: Tensor) -> Tensor:
        nodes = x.size(0)
        rowptr = torch.ops.torch_sparse.ind2ptr(row, nodes)
        x = self.first(x)
        mean = torch.ops.torch_sparse.spmm_mean(None, rowptr, col, None, None, None, None, x)
        x = (x + mean).tanh()
        strongest, _ = torch.ops.torch_scatter.scatter_max(x[col], row, 0, None, nodes)
        return self.second(x + strongest)


def karate_club() -> Tuple[Tuple[Tensor, Tensor, Tensor], Tensor]:
    """The model's arguments, and the side that each member took when the club split."""
    graph = networkx.karate_club_graph()
    row, col = torch.tensor(sorted(graph.to_directed().edges)).t().contiguous()
    sides = torch.tensor([int(club == "Officer") for _, club in graph.nodes(data="club")])
    return (torch.eye(len(sides)), row, col), sides


def train(model: Gnn, arguments: Tuple[Tensor, ...], sides: Tensor) -> None:
    """Sees the sides of the two leaders only."""
    leaders = [0, len(sides) - 1]
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=0.01)
    for _ in range(200):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(*arguments)[leaders], sides[leaders]).backward()
        optimizer.step()


def run_in_host(host: Path, model: Gnn, arguments: Tuple[Tensor, ...]) -> Tensor:
    ask = [sys.executable, "-m", "opwheel", "path", "--torch", torch.__version__]
    library = subprocess.check_output(ask, text=True).strip()
    print(f"C++ host: {Path(library).name}")
    with tempfile.TemporaryDirectory() as folder:
        files = [f"{folder}/{name}.pt" for name in ("model", "inputs", "output")]
        torch.jit.script(model).save(files[0])
        torch.save(arguments, files[1])
        subprocess.run([str(host), library, *files], check=True)
        return torch.load(files[2])[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", type=Path, required=True, help="hosts/cpp's run_model")
    host = parser.parse_args().host
    warnings.simplefilter("ignore", DeprecationWarning)
    torch.manual_seed(0)
    opwheel.load()
    print(f"Python:   {opwheel.library_path().name}")

    arguments, sides = karate_club()
    model = Gnn(len(sides), 16, 2)
    train(model, arguments, sides)
    in_python = model(*arguments).detach()
    in_host = run_in_host(host, model, arguments)

    print("\nEach member's side:")
    for name, each in ("truth", sides), ("Python", in_python.argmax(1)), ("C++", in_host.argmax(1)):
        right = "" if each is sides else f"  {int((each == sides).sum())} of {len(sides)} right"
        print(f"  {name:<7}{''.join(map(str, each.tolist()))}{right}")
    torch.testing.assert_close(in_host, in_python)
    difference = (in_host - in_python).abs().max()
    print(f"\nPython and C++ agree: the largest difference is {difference:g}.")


if __name__ == "__main__":
    main()
