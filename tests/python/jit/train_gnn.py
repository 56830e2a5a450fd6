"""Usage: train_gnn.py SOURCE NAME, alone or under torchrun. With no SOURCE, on torch's op."""

import os
import sys

import torch
from torch import distributed, nn

import opwheel
from opwheel import ops

SOURCE, NAME = sys.argv[1:]
NODES, GRAPHS = 30, 4
extension = opwheel.load_extension("leaky", SOURCE) if SOURCE else None


def leaky(x):
    return extension.leaky(x) if extension else nn.functional.leaky_relu(x, 0.1)


class Gnn(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 16), nn.Linear(16, 1)

    def forward(self, x, row, col):
        x = self.first(x)
        x = leaky(x + ops.spmm(ops.ind2ptr(row, NODES), col, None, x, reduce="mean"))
        return self.second(x + ops.scatter_max(x[col], row, 0, dim_size=NODES)[0])


def graph():
    row, col = torch.randint(NODES, (2, 120))
    x = torch.randn(NODES, 4)
    return (x, row.sort().values, col), x.sum(1, keepdim=True) + 1


def main():
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(0)
    rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    graphs = [graph() for _ in range(GRAPHS)][rank::ranks]
    model = trained = Gnn()
    if ranks > 1:
        distributed.init_process_group("gloo")
        trained = nn.parallel.DistributedDataParallel(model)

    optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.02), []
    for _ in range(60):
        optimizer.zero_grad()
        each = [nn.functional.mse_loss(trained(*inputs), target) for inputs, target in graphs]
        loss = torch.stack(each).mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach() / ranks)
        if ranks > 1:
            distributed.all_reduce(losses[-1])
    torch.save({**model.state_dict(), "losses": torch.stack(losses)}, f"{NAME}-{rank}.pt")
    if ranks > 1:
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
