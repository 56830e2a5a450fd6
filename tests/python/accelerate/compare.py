"""Runs the same work on PyTorch Geometric's own code and on ours."""

import math
from unittest import mock

import torch
from torch_geometric import EdgeIndex, nn
from torch_geometric.utils import to_torch_csr_tensor
from torch_sparse import SparseTensor

from contract.case import tensors_in
from opwheel._accelerate.geometric import operands

NODES, EDGES, WIDTH = 13, 61, 6
FUSED = {"edge_sum", "_edge_extreme", "edge_dot", "edge_leaky_dot"}
SPARSE_PRODUCTS = {"spmm_sum", "spmm_mean", "spmm_min", "spmm_max"}

# The first layer of a class decides whether any can take a sparse matrix.
nn.SAGEConv(1, 1)


def from_size(least):
    """Every attempt gives way below this size."""
    return mock.patch.dict(operands.LEAST, dict.fromkeys(operands.LEAST, (least, 0)))


def observed(work, least):
    """Its results, and the ops that it reached."""
    torch.manual_seed(1)
    with from_size(least), torch.autograd.profiler.profile() as profile:
        results = work()
    names = {event.name for event in profile.function_events}
    return results, {name[9:] for name in names if name.startswith("opwheel::")}


def assert_unchanged(work, **tolerances):
    """Gives the ops that it reaches when it is accelerated."""
    (expected, before), (found, reached) = observed(work, math.inf), observed(work, 0)
    assert not before & {*FUSED, "edge_softmax"}
    torch.testing.assert_close(found, expected, equal_nan=True, **tolerances)
    # A program may call `view` or `detach_` on a result.
    for ours, theirs in zip(tensors_in(found)[:1], tensors_in(expected)):
        assert ours.is_contiguous() or not theirs.is_contiguous()
        assert ours._base is None or theirs._base is not None
    return reached


def with_gradients(call, leaves, order=1):
    """Work for assert_unchanged: the results, and their gradients up to that order."""
    leaves = [each for each in leaves if each.requires_grad]

    def work():
        found = last = tensors_in(call())
        for rest in reversed(range(order)):
            loss = sum(
                (x * torch.randn(x.shape).to(x)).sin().sum() for x in last if x.requires_grad
            )
            last = torch.autograd.grad(loss, leaves, create_graph=rest > 0, allow_unused=True)
            last = tensors_in(last)
            found = found + last
        return found

    return work


def assert_layer_unchanged(layer, *given, order=1, **named):
    layer.double()
    leaves = [*layer.parameters(), *tensors_in([given, named])]
    # An EdgeIndex has values of that dtype.
    torch.set_default_dtype(torch.float64)
    try:
        return assert_unchanged(with_gradients(lambda: layer(*given, **named), leaves, order))
    finally:
        torch.set_default_dtype(torch.float32)


def features(nodes=NODES, *row):
    """With ties, and many of them at 0."""
    return torch.randint(-2, 3, (nodes, *(row or [WIDTH]))).double().requires_grad_()


def weights(*row):
    return (torch.randint(1, 4, (EDGES, *row)) / 2).double().requires_grad_()


def edges(sources=NODES, targets=NODES):
    """Unsorted, with loops and repeats. The last target has none."""
    return torch.stack([torch.randint(sources, (EDGES,)), torch.randint(targets - 1, (EDGES,))])


def in_form(form, edge_index, sources=NODES, targets=NODES):
    if form == "tensor":
        return edge_index
    if form == "SparseTensor":
        return SparseTensor.from_edge_index(edge_index, None, (sources, targets)).t()
    if form == "csr":
        return to_torch_csr_tensor(edge_index.flip(0), size=(targets, sources)).double()
    wrapped = EdgeIndex(edge_index, sparse_size=(sources, targets))
    return wrapped.sort_by("col")[0] if form == "sorted EdgeIndex" else wrapped


FORMS = "tensor", "EdgeIndex", "sorted EdgeIndex", "SparseTensor", "csr"
