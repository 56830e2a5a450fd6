"""Training steps of PyTorch Geometric's own models. Each runs in the process that calls it."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Callable

import torch
from torch import Tensor

from opwheel import ops

from .inputs import power_law_graph

NODES, EDGES, FEATURES, CLASSES, LAYERS = 50_000, 1_000_000, 64, 16, 3
SIZES = FEATURES, FEATURES, LAYERS, CLASSES


class _Stack(torch.nn.Module):
    """For a layer that has no model of its own. `layer` takes the count of its outputs."""

    def __init__(self, layer: Callable[[int], Any], relations: int = 0) -> None:
        super().__init__()
        self.layers = torch.nn.ModuleList(map(layer, [FEATURES] * (LAYERS - 1) + [CLASSES]))
        self.relations = relations

    def forward(self, x: Tensor, edges: Tensor) -> Tensor:
        kinds = [edges.sum(0) % self.relations] if self.relations else []
        for layer in self.layers:
            x = layer(x.relu(), edges, *kinds)
        return x


# From torch_geometric.nn.
MODELS: dict[str, Callable[[Any], Any]] = {
    "GCN": lambda nn: nn.GCN(*SIZES),
    "GraphSAGE": lambda nn: nn.GraphSAGE(*SIZES),
    "GIN": lambda nn: nn.GIN(*SIZES),
    "GAT, 4 heads": lambda nn: nn.GAT(*SIZES, heads=4),
    "GATv2, 4 heads": lambda nn: nn.GAT(*SIZES, heads=4, v2=True),
    "TransformerConv, 4 heads": lambda nn: _Stack(
        lambda n: nn.TransformerConv(FEATURES, n // 4, 4)
    ),
    "GraphSAGE, max": lambda nn: nn.GraphSAGE(*SIZES, aggr="max"),
    "RGCNConv, 4 relations": lambda nn: _Stack(lambda n: nn.RGCNConv(FEATURES, n, 4), 4),
    "EdgeCNN, which is not fused": lambda nn: nn.EdgeCNN(*SIZES),
}
_FIRST_FOUR = tuple(MODELS)[:4]

# The count of nodes, and what a layer takes for edges.
Batch = tuple[int, Any]


def _even(nodes: int = NODES, edges: int = EDGES) -> list[Batch]:
    return [(nodes, torch.randint(nodes, (2, edges)))]


def _power_law() -> list[Batch]:
    graph = power_law_graph(NODES, EDGES)
    edges = torch.stack([graph.row, graph.col])
    return [(NODES, edges[:, torch.randperm(edges.size(1))])]


def _molecules() -> list[Batch]:
    """Chains of 25 atoms, with three rings each."""
    atoms = torch.arange(128 * 25).view(128, 25)
    first = torch.cat([atoms[:, :-1], atoms[:, [0, 8, 16]]], 1).flatten()
    second = torch.cat([atoms[:, 1:], atoms[:, [5, 13, 21]]], 1).flatten()
    bonds = torch.stack([torch.cat([first, second]), torch.cat([second, first])])
    return [(atoms.numel(), bonds[:, bonds[0].argsort()])] * 8


def _sampled() -> list[Batch]:
    """By the sampler that the loader calls, which the stock side would lack."""
    nodes, degree = 200_000, 20
    pointers, neighbours = torch.arange(nodes + 1) * degree, torch.randint(nodes, (nodes * degree,))
    seeds = torch.randperm(nodes)[:1024].chunk(2)
    samples = (ops.neighbor_sample(pointers, neighbours, x, [10, 5, 5], csc=True) for x in seeds)
    return [(len(node), torch.stack([row, col])) for row, col, node, *_ in samples]


def _adjacency() -> list[Batch]:
    """A SparseTensor where torch_sparse is installed, and else torch's CSR."""
    from torch_geometric import typing, utils

    ((nodes, edges),) = _even()
    if typing.WITH_TORCH_SPARSE:
        return [(nodes, typing.SparseTensor.from_edge_index(edges, None, (nodes, nodes)).t())]
    return [(nodes, utils.to_torch_csr_tensor(edges.flip(0), size=nodes))]


@dataclass
class Input:
    title: str
    batches: Callable[[], list[Batch]]
    models: tuple[str, ...] = _FIRST_FOUR
    is_compiled: bool = False
    # Little of a step is left for us to speed up.
    is_close: bool = False


INPUTS = {
    "even": Input(f"{NODES:,} nodes and {EDGES:,} unsorted edges", _even, tuple(MODELS)),
    "power law": Input("As many nodes, with degrees by a power law", _power_law),
    "molecules": Input("8 batches of 128 molecules", _molecules, is_close=True),
    "cora": Input(
        "8 steps on a graph of Cora's size", lambda: _even(2708, 10_556) * 8, is_close=True
    ),
    "sampled": Input("2 batches of NeighborLoader: 512 seeds, [10, 5, 5]", _sampled, is_close=True),
    "sparse": Input("The first graph as a sparse adjacency", _adjacency),
    "compiled": Input(
        "The first graph under torch.compile", _even, is_compiled=True, is_close=True
    ),
}


@lru_cache(maxsize=1)
def prepared(input: str, name: str) -> tuple[Any, list[tuple[Tensor, Any, Tensor]]]:
    from torch_geometric import nn

    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
    torch.compiler.reset()
    torch.manual_seed(0)
    model = MODELS[name](nn)
    batches = [
        (torch.randn(nodes, FEATURES), edges, torch.randint(CLASSES, (nodes,)))
        for nodes, edges in INPUTS[input].batches()
    ]
    return torch.compile(model) if INPUTS[input].is_compiled else model, batches


def train(input: str, name: str) -> list[float]:
    """A forward and a backward pass for each batch. Gives the logarithms of what must agree."""
    model, batches = prepared(input, name)
    model.zero_grad()
    for x, edges, labels in batches:
        loss = torch.nn.functional.cross_entropy(model(x, edges), labels)
        loss.backward()
    gradient = torch.cat([each.grad.flatten() for each in model.parameters()])
    return torch.stack([loss.detach(), gradient.norm()]).log().tolist()
