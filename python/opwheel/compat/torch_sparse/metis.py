"""Partitions of a graph, by METIS."""

from typing import Optional, Tuple

import torch
from torch import Tensor

from opwheel import ops

from ._checks import SparseInputError
from .permute import permute
from .tensor import SparseTensor


def weight2metis(weight: Tensor) -> Optional[Tensor]:
    """Positive integers in nearly the same proportions, or None if all weights are equal.

    If there are negative weights, all are raised so that the lowest is 0.
    """
    if weight.numel() == 0 or bool(weight.min() == weight.max()):
        return None
    if not bool(weight.isfinite().all()):
        bad = float(weight[~weight.isfinite()][0])
        raise SparseInputError(f"partition: a weight must be finite, but is {bad}")
    raised = weight.double() - weight.min().clamp(max=0)
    # METIS may sum them in 32 bits.
    top = min(max((1 << 30) // weight.numel(), 2), 1 << 20)
    return (raised / raised.max() * top).round().clamp(min=1).long()


def _whole(name: str, weight: Optional[Tensor], count: int) -> Optional[Tensor]:
    if weight is None:
        return None
    if weight.numel() != count:
        raise SparseInputError(
            f"partition: {name} must hold {count} numbers, but has the shape {list(weight.shape)}"
        )
    weight = weight.detach().cpu().flatten()
    return weight2metis(weight) if weight.is_floating_point() else weight.long()


def partition(
    src: SparseTensor,
    num_parts: int,
    recursive: bool = False,
    weighted: bool = False,
    node_weight: Optional[Tensor] = None,
    balance_edge: bool = False,
) -> Tuple[SparseTensor, Tensor, Tensor]:
    """Split the nodes into parts of equal weight, with few edges between them.

    Args:
        src: A square matrix.
        num_parts: The count of parts.
        recursive: Halve again and again, and do not make all parts at once.
        weighted: An edge weighs its value.
        node_weight: [N].
        balance_edge: A node weighs the count of entries in its column.

    Returns:
        The matrix with its nodes sorted by part, the parts' pointers, and that order of the nodes.
    """
    nodes, device = src.sparse_size(0), src.device()
    if num_parts < 1:
        raise SparseInputError(f"partition: num_parts must be positive, but is {num_parts}")
    if num_parts == 1:
        return src, torch.tensor([0, nodes], device=device), torch.arange(nodes, device=device)
    if not src.is_quadratic():
        raise SparseInputError(f"partition: src must be square, but is {src.sizes()}")
    if balance_edge and node_weight is not None:
        raise SparseInputError("partition: node_weight must be None, since balance_edge is True")
    rowptr, col, value = src.csr()
    cluster = ops.metis(
        rowptr.cpu(),
        col.cpu(),
        num_parts,
        _whole("node_weight", src.storage.colcount() if balance_edge else node_weight, nodes),
        _whole("the values of src", value if weighted else None, src.nnz()),
        recursive,
    )
    cluster, order = ops.index_sort(cluster.to(device), num_parts)
    return permute(src, order), ops.ind2ptr(cluster, num_parts), order
