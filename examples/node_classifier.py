"""GraphSAGE on batches from PyTorch Geometric's NeighborLoader, with none of its native packages.

    python examples/node_classifier.py
    torchrun --nproc-per-node 2 --master-addr 127.0.0.1 examples/node_classifier.py

The graph is generated. A node's own features say little about its class, but most of its neighbours
share that class, so the model gains only as far as the sampled neighbourhoods are right.
"""

import argparse
import os

import torch
from torch import Tensor, distributed, nn

import opwheel

# Not needed where the drop-in wheels are installed.
opwheel.compat.install()

from torch_geometric.data import Data  # noqa: E402
from torch_geometric.loader import NeighborLoader  # noqa: E402
from torch_geometric.nn import GraphSAGE  # noqa: E402

CLASSES, FEATURES, DEGREE = 5, 16, 12


def generate(nodes: int) -> Data:
    """Node i has the class i % CLASSES, and three edges of four come from that class."""
    ids = torch.arange(nodes)
    targets = ids.repeat_interleave(DEGREE)
    peers = torch.randint_like(targets, nodes // CLASSES) * CLASSES + targets % CLASSES
    sources = torch.where(torch.rand(len(targets)) < 0.75, peers, torch.randint_like(peers, nodes))
    x = torch.randn(nodes, FEATURES) + 0.7 * torch.eye(CLASSES, FEATURES)[ids % CLASSES]
    return Data(x=x, edge_index=torch.stack([sources, targets]), y=ids % CLASSES)


def predict(model: nn.Module, batch: Data) -> tuple[Tensor, Tensor]:
    """The scores and the classes of the batch's seeds, which come first."""
    return model(batch.x, batch.edge_index)[: batch.batch_size], batch.y[: batch.batch_size]


def train(model: nn.Module, loader: NeighborLoader, optimizer: torch.optim.Optimizer) -> float:
    total = 0.0
    for batch in loader:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(*predict(model, batch))
        loss.backward()
        optimizer.step()
        total += loss.item()
    return total / len(loader)


@torch.no_grad()
def accuracy(model: nn.Module, loader: NeighborLoader) -> float:
    results = (predict(model, batch) for batch in loader)
    return float(torch.cat([scores.argmax(1) == y for scores, y in results]).float().mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, default=20_000)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--init-method", default="env://", help="as for init_process_group")
    given = parser.parse_args()
    rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))

    torch.manual_seed(0)
    graph = generate(given.nodes)
    seen, unseen = torch.randperm(given.nodes).tensor_split([given.nodes * 4 // 5])
    # The sampler follows torch's seed, so each rank needs its own.
    torch.manual_seed(1 + rank)
    # Equal shares, since every rank must take as many steps.
    share = seen[rank::ranks][: len(seen) // ranks]
    training = NeighborLoader(graph, [10, 5], share, batch_size=256, shuffle=True)
    testing = NeighborLoader(graph, [-1, -1], unseen, batch_size=1024)

    model = trained = GraphSAGE(FEATURES, 32, 2, CLASSES)
    if ranks > 1:
        distributed.init_process_group("gloo", given.init_method, rank=rank, world_size=ranks)
        trained = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for epoch in range(1, given.epochs + 1):
        loss = train(trained, training, optimizer)
        if rank == 0:
            print(f"Epoch {epoch}: loss {loss:.3f}", flush=True)

    guesses = graph.x[unseen, :CLASSES].argmax(1)
    alone = float((guesses == graph.y[unseen]).float().mean())
    score = f"{accuracy(model, testing):.2%} right, and {alone:.2%} by their own features"
    # One write, so that the ranks' lines do not mix.
    print(f"Rank {rank} of {ranks}: unseen nodes are {score}\n", end="", flush=True)
    if ranks > 1:
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
