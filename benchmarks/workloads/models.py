"""Whole models with random weights, on the upstream ops and on ours."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, partial
from typing import Any, Callable

import torch
import torch_cluster
import torch_scatter
import torchvision
from torch import Tensor, nn

import opwheel
from opwheel import ops

from .inputs import Graph, clustered_boxes, power_law_graph
from .sparse import products_with
from .workload import Workload, in_a_process


@cache
def _mask_rcnn() -> tuple[Any, Tensor, dict[str, Tensor]]:
    torch.manual_seed(0)
    model = torchvision.models.detection.maskrcnn_resnet50_fpn(
        weights=None, weights_backbone=None, num_classes=5, min_size=480
    )
    image = torch.rand(3, 480, 640)
    # Without the statistics of an image, the activations grow until every box is empty.
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        model.backbone(model.transform([image])[0].tensors)
    target = {
        "boxes": clustered_boxes(8, 8, side=350) + 60,
        "labels": torch.randint(1, 5, (8,)),
        "masks": torch.randint(2, (8, 480, 640), dtype=torch.uint8),
    }
    return model, image, target


def _detect() -> list[float]:
    model, image, _ = _mask_rcnn()
    with torch.no_grad():
        return model.eval()([image])[0]["scores"].tolist()


def _train_detector() -> list[float]:
    model, image, target = _mask_rcnn()
    torch.manual_seed(0)
    model.zero_grad()
    losses = torch.stack(list(model.train()([image], [target]).values()))
    losses.sum().backward()
    return [*losses.tolist(), model.backbone.body.conv1.weight.grad.norm().log().item()]


def _detection() -> Iterator[Workload]:
    with in_a_process(opwheel.accelerate) as ours, in_a_process() as theirs:
        for name, step in ("inference", _detect), ("training step", _train_detector):
            title = f"Mask R-CNN R50-FPN, 480 x 640, {name}"
            peers = {"torchvision": partial(theirs, step)}
            yield Workload(title, partial(ours, step), peers, tolerance=1e-3)


def _train_gnn(
    scatter: Any, product: Callable[[Tensor], Tensor], graph: Graph, layers: Any, x: Tensor
) -> Tensor:
    """A mean of the neighbours, attention over them, and a maximum of messages."""
    x = layers[0](torch.cat([x, product(x)], dim=1)).relu()
    source, target = graph.row, graph.col
    own, other = layers[1](x).chunk(2, dim=1)
    scores = (own.index_select(0, target) + other.index_select(0, source)).tanh()
    attention = scatter.scatter_softmax(scores, target, 0, dim_size=graph.nodes)
    messages = scatter.gather_csr(x, graph.rowptr) * attention
    x = layers[2](scatter.scatter_sum(messages, target, 0, None, graph.nodes)).relu()
    messages = scatter.gather_csr(x, graph.rowptr)
    x = layers[3](scatter.scatter_max(messages, target, 0, None, graph.nodes)[0])
    loss = nn.functional.cross_entropy(x, torch.arange(graph.nodes) % x.size(1))
    return torch.stack([each.norm() for each in torch.autograd.grad(loss, layers.parameters())])


@torch.no_grad()
def _classify(cluster: Any, scatter: Any, layers: Any, points: Tensor, batch: Tensor) -> Tensor:
    x = points[:, :0]
    for mlp, ratio, radius in zip(layers, (0.5, 0.25), (0.2, 0.4)):
        picks = cluster.fps(points, batch, ratio, False)
        centre, near = cluster.radius(points, points[picks], radius, batch, batch[picks], 64)
        messages = mlp(torch.cat([x[near], points[near] - points[picks][centre]], dim=1))
        x = scatter.scatter_max(messages, centre, 0, None, len(picks))[0]
        points, batch = points[picks], batch[picks]
    return layers[3](scatter.scatter_max(layers[2](torch.cat([x, points], dim=1)), batch, 0)[0])


def _mlp(*sizes: int) -> nn.Module:
    pairs = zip(sizes, sizes[1:])
    return nn.Sequential(*(each for pair in pairs for each in (nn.Linear(*pair), nn.ReLU(True))))


def models() -> Iterator[Workload]:
    yield from _detection()

    graph = power_law_graph(50_000, 500_000)
    ours, peers = products_with(graph, "mean")
    layers = nn.ModuleList(nn.Linear(*each) for each in [(128, 64), (64, 2), (64, 64), (64, 10)])
    rest = graph, layers, torch.randn(graph.nodes, 64)
    yield Workload(
        "GNN of three layers, 50,000 nodes, 500,000 edges, training step",
        partial(_train_gnn, ops, ours, *rest),
        {
            "torch_scatter, torch_sparse": partial(
                _train_gnn, torch_scatter, peers["torch_sparse"], *rest
            )
        },
        tolerance=1e-3,
    )

    sizes = (3, 64, 64, 128), (131, 128, 128, 256), (259, 256, 512, 1024), (1024, 512, 256, 40)
    # On spheres, where no ball holds more than the cap, past which the peer takes other points.
    points = nn.functional.normalize(torch.randn(16 * 1024, 3))
    clouds = [_mlp(*each) for each in sizes], points, torch.arange(len(points)) // 1024
    yield Workload(
        "PointNet++, 16 x 1,024 points, inference",
        partial(_classify, ops, ops, *clouds),
        {"torch_cluster, torch_scatter": partial(_classify, torch_cluster, torch_scatter, *clouds)},
    )
