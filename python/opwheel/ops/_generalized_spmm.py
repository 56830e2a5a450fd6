"""What torchdrug compiles at first use: its products, and its unchecked sparse tensors."""

from typing import List, Tuple

import torch
from torch import Tensor

_CAN_SKIP_CHECK = hasattr(torch.sparse, "check_sparse_tensor_invariants")


def _check_range(op: str, indices: Tensor, sizes: List[int]) -> None:
    """The op checks this too, but torch's coalesce comes first, and a bad index can crash it."""
    for dim in range(indices.size(0) if indices.numel() > 0 else 0):
        for index in [int(indices[dim].min()), int(indices[dim].max())]:
            if index < 0 or index >= sizes[dim]:
                raise ValueError(
                    f"opwheel::{op}: sparse has shape {sizes}, "
                    f"but holds the index {index} along dimension {dim}"
                )


def _entries(
    op: str, sparse: Tensor, sizes: List[int], sum: str, mul: str
) -> Tuple[Tensor, Tensor]:
    """`sizes` is what the shape of `sparse` must be, after its count of rows."""
    if sum not in ("add", "min", "max"):
        raise ValueError(f"opwheel::{op}: sum must be add, min or max, but is '{sum}'")
    if mul not in ("mul", "add"):
        raise ValueError(f"opwheel::{op}: mul must be mul or add, but is '{mul}'")
    if not sparse.is_sparse:
        raise ValueError(
            f"opwheel::{op}: sparse must be a sparse COO tensor, but has another layout"
        )
    if list(sparse.shape[1:]) != sizes:
        raise ValueError(
            f"opwheel::{op}: sparse has shape {list(sparse.shape)}, "
            f"but the dense operands need {sizes} after its rows"
        )
    if sparse.is_coalesced():
        return sparse.indices(), sparse.values()
    _check_range(op, sparse._indices(), list(sparse.shape))
    # torch adds in the dtype itself, where a long sum stalls.
    coalesced = (sparse.double() if sparse.is_floating_point() else sparse).coalesce()
    return coalesced.indices(), coalesced.values().to(sparse.dtype)


def generalized_spmm(sparse: Tensor, input: Tensor, sum: str = "add", mul: str = "mul") -> Tensor:
    """For each row i, `sum` over the entries (i, j) of `sparse[i, j] mul input[j]`.

    Args:
        sparse: A COO tensor, [M, N]. Entries at one place are added up first.
        input: [N, D].
        sum: "add", "min" or "max". In a min or max, an empty row gives the largest or lowest finite
            value, and every tie takes the whole gradient.
        mul: "mul" or "add".
    """
    indices, values = _entries("generalized_spmm", sparse, list(input.shape[:1]), sum, mul)
    rows, add = sparse.size(0), mul == "add"
    if sum == "min":
        return torch.ops.opwheel.generalized_spmm_min(indices, values, input, rows, add)
    if sum == "max":
        return torch.ops.opwheel.generalized_spmm_max(indices, values, input, rows, add)
    return torch.ops.opwheel.generalized_spmm_sum(indices, values, input, rows, add)


def generalized_rspmm(
    sparse: Tensor, relation: Tensor, input: Tensor, sum: str = "add", mul: str = "mul"
) -> Tensor:
    """For each row i, `sum` over the entries of `sparse[i, j, k] * (relation[k] mul input[j])`.

    `sparse` is [M, N, R] and `relation` is [R, D]. See `generalized_spmm` for the rest.
    """
    sizes = list(input.shape[:1]) + list(relation.shape[:1])
    indices, values = _entries("generalized_rspmm", sparse, sizes, sum, mul)
    rows, add = sparse.size(0), mul == "add"
    if sum == "min":
        return torch.ops.opwheel.generalized_rspmm_min(indices, values, relation, input, rows, add)
    if sum == "max":
        return torch.ops.opwheel.generalized_rspmm_max(indices, values, relation, input, rows, add)
    return torch.ops.opwheel.generalized_rspmm_sum(indices, values, relation, input, rows, add)


def sparse_coo_tensor(indices: Tensor, values: Tensor, size: List[int]) -> Tensor:
    """`torch.sparse_coo_tensor` that does NOT check whether the indices lie within `size`.

    It copies nothing. opwheel's ops check the indices when they use them, but torch's own sparse
    ops do not, and an index out of range can crash them.
    """
    # TorchScript skips only a branch with this test alone.
    if not torch.jit.is_scripting():  # noqa: SIM102
        if _CAN_SKIP_CHECK:
            # Half the cost of the call below.
            return torch.sparse_coo_tensor(
                indices, values, size, device=values.device, check_invariants=False
            )
    return torch.ops.aten._sparse_coo_tensor_unsafe(
        indices.long(),
        values,
        size,
        dtype=values.dtype,
        layout=torch.sparse_coo,
        device=values.device,
    )
