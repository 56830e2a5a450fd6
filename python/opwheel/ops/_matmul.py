"""Many dense products in one call."""

from typing import List, Optional

import torch
from torch import Tensor

from .._torch.compiling import is_plain_eager, is_recorded


def _is_autocasting() -> bool:
    if hasattr(torch._C, "_is_any_autocast_enabled"):
        return torch._C._is_any_autocast_enabled()
    return torch.is_autocast_enabled() or torch.is_autocast_cpu_enabled()


def _complex_product(inputs: Tensor, ptr: Tensor, other: Tensor) -> Tensor:
    right = torch.cat([other.real, other.imag], -2)
    real = torch.ops.opwheel.segment_matmul(torch.cat([inputs.real, -inputs.imag], -1), ptr, right)
    imag = torch.ops.opwheel.segment_matmul(torch.cat([inputs.imag, inputs.real], -1), ptr, right)
    return torch.complex(real, imag)


def _add_bias_in_place(out: Tensor, ptr: Tensor, bias: Tensor) -> Tensor:
    # A call for each run pays where runs are long, but the gradient of each would be all of `out`.
    records = torch.is_grad_enabled() and (out.requires_grad or bias.requires_grad)
    if records or out.is_cuda or out.numel() < 50000 * bias.size(0):
        return out.add_(
            torch.ops.opwheel._gather_csr(bias, ptr.to(bias.device), out.size(0), False)
        )
    ends: List[int] = ptr.tolist()
    for i in range(bias.size(0)):
        out[ends[i] : ends[i + 1]].add_(bias[i])
    return out


def segment_matmul(
    inputs: Tensor, ptr: Tensor, other: Tensor, bias: Optional[Tensor] = None
) -> Tensor:
    """`inputs[ptr[i] : ptr[i + 1]] @ other[i] + bias[i]`, for each i.

    Args:
        inputs: [N, K].
        ptr: [B + 1], rising. On the CPU it saves a wait for the GPU.
        other: [B, K, M].
        bias: [B, M].

    Returns:
        [N, M]. A row of no run gives 0.
    """
    if inputs.is_complex() and other.is_complex():
        out = _complex_product(inputs, ptr, other)
    else:
        out = torch.ops.opwheel.segment_matmul(inputs, ptr, other)
    if bias is None:
        return out
    if not is_recorded() and (bias.dim() != 2 or bias.size(0) != other.size(0)):
        raise ValueError(
            f"opwheel::segment_matmul: bias must have shape {[other.size(0), other.size(2)]}, "
            f"but has shape {list(bias.shape)}"
        )
    if is_plain_eager():
        return _add_bias_in_place(out, ptr, bias)
    zeros = bias.new_zeros([inputs.size(0), bias.size(1)])
    return (out + torch.ops.opwheel.gather_csr(bias, ptr.to(bias.device), zeros)).to(out.dtype)


def _is_real_matrix(tensor: Tensor) -> bool:
    return tensor.dim() == 2 and tensor.layout == torch.strided and not tensor.is_complex()


def _suits_the_op(inputs: List[Tensor]) -> bool:
    """Else torch.matmul takes all that a linear layer does, and gives its dtype under autocast.

    Scripted, traced and compiled code keeps that too, since every host and exporter has it.
    """
    if not torch.jit.is_scripting():
        return not (is_recorded() or _is_autocasting()) and all(map(_is_real_matrix, inputs))
    else:
        return False


def grouped_matmul(
    inputs: List[Tensor], others: List[Tensor], biases: Optional[List[Tensor]] = None
) -> List[Tensor]:
    """`inputs[i] @ others[i] + biases[i]`, for each i.

    Args:
        inputs: Each [..., K_i].
        others: Each [K_i, M_i].
        biases: Each [M_i].

    Returns:
        Each [..., M_i].
    """
    if len(inputs) == len(others) and not _suits_the_op(inputs):
        outs = [torch.matmul(inputs[i], others[i]) for i in range(len(inputs))]
    else:
        outs = torch.ops.opwheel.grouped_matmul(inputs, others)
    if biases is None:
        return outs
    if len(biases) != len(outs):
        raise ValueError(
            "opwheel::grouped_matmul: biases must have as many tensors as inputs, "
            f"which has {len(outs)}, but has {len(biases)}"
        )
    return [outs[i] + biases[i].to(outs[i].dtype) for i in range(len(outs))]
