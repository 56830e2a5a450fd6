"""Small random graphs with no edge twice."""

import torch
from torch_geometric.data import Data, HeteroData


def random_edges(sources, targets, share=0.15):
    edges = (torch.rand(sources, targets) < share).nonzero().T
    return edges[:, torch.randperm(edges.size(1))]


def graph(nodes=60, **attributes):
    return Data(x=torch.randn(nodes, 8), edge_index=random_edges(nodes, nodes), **attributes)


def papers_and_authors():
    data = HeteroData()
    data["paper"].x, data["author"].x = torch.randn(40, 8), torch.randn(30, 8)
    data["paper", "cites", "paper"].edge_index = random_edges(40, 40)
    data["author", "writes", "paper"].edge_index = random_edges(30, 40)
    data["paper", "names", "author"].edge_index = random_edges(40, 30)
    return data


def pairs(edge_index):
    return sorted(map(tuple, edge_index.T.tolist()))
