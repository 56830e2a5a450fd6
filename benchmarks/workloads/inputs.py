"""Random inputs of each kind."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from opwheel import ops


def clustered_boxes(count: int, clusters: int, side: float = 1000) -> Tensor:
    cluster = torch.randint(clusters, (count,))
    centre = (torch.rand(clusters, 2) * side)[cluster] + torch.randn(count, 2) * 4
    size = (torch.rand(clusters, 2) * 80 + 30)[cluster] + torch.randn(count, 2) * 4
    return torch.cat([centre - size / 2, centre + size / 2], dim=1)


def rois_on(features: Tensor, count: int) -> Tensor:
    """Of 16 to 216 pixels, at scale 0.25."""
    size = torch.rand(count, 2) * 200 + 16
    # Clear of the map's last row and column, where the gradients of ps_roi_pool differ.
    extent = 4 * torch.tensor([features.size(3), features.size(2)]) - 12
    corner = torch.rand(count, 2) * (extent - size)
    images = torch.randint(len(features), (count, 1))
    return torch.cat([images, corner, corner + size], dim=1)


def deform_tensors(images: int, channels: int, side: int, groups: int = 1) -> tuple[Tensor, ...]:
    """Input, offset, weight, bias and mask."""
    return (
        torch.randn(images, channels, side, side),
        torch.randn(images, 18, side, side),
        torch.randn(channels, channels // groups, 3, 3) / 24,
        torch.randn(channels),
        torch.rand(images, 9, side, side),
    )


def clustered_points(count: int, clusters: int = 20) -> Tensor:
    """Blobs whose widths differ thirtyfold."""
    cluster = torch.randint(clusters, (count,))
    widths = 0.003 * 30 ** torch.rand(clusters, 1)
    return torch.rand(clusters, 3)[cluster] + torch.randn(count, 3) * widths[cluster]


@dataclass
class Graph:
    """Its edges are sorted, and none is a loop or a repeat."""

    nodes: int
    row: Tensor
    rowptr: Tensor
    col: Tensor
    value: Tensor

    @classmethod
    def of(cls, nodes: int, row: Tensor, col: Tensor) -> Graph:
        keys = (row * nodes + col)[row != col].unique()
        row = keys // nodes
        return cls(nodes, row, ops.ind2ptr(row, nodes), keys % nodes, torch.rand(len(keys)))

    def as_csr(self) -> Tensor:
        return torch.sparse_csr_tensor(self.rowptr, self.col, self.value, (self.nodes, self.nodes))


def even_graph(nodes: int, edges: int) -> Graph:
    return Graph.of(nodes, *torch.randint(nodes, (2, edges)))


def power_law_graph(nodes: int, edges: int) -> Graph:
    """The first nodes are the hubs, as in a graph that has grown."""
    return Graph.of(nodes, *(torch.rand(2, edges) ** 4 * nodes).long().clamp(max=nodes - 1))


def small_graphs(nodes: int, edges: int) -> Graph:
    """A batch of graphs of 25 nodes, as of molecules."""
    row = torch.randint(nodes, (edges,))
    return Graph.of(nodes, row, row // 25 * 25 + torch.randint(25, (edges,)))
