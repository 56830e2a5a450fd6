"""Random walks."""

import torch
from torch import Tensor

from opwheel._torch.seed import new_seed

from .tensor import SparseTensor


def random_walk(src: SparseTensor, start: Tensor, walk_length: int) -> Tensor:
    """A walk from each of `start`: [S, walk_length + 1] nodes. An empty row is never left."""
    rowptr, col, _ = src.csr()
    # ops.random_walk would read the whole graph, to make these pointers.
    return torch.ops.opwheel.random_walk(rowptr, col, start, walk_length, 1.0, 1.0, new_seed())[0]
