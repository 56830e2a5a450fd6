"""Holds the CUDA kernels against the CPU's, at sizes that no slow reference could take."""

import torch

from contract.case import RTOL, as_tuple
from support import devices


def assert_as_on_cpu(function, *arguments, atol=1e-5, exact=False, **keywords):
    """`function` calls our ops on CPU tensors. `atol` is for float32 and narrower."""
    assert devices.reroute.cache_info().currsize, "these tests need --device"
    actual = as_tuple(function(*arguments, **keywords))
    with devices.on_cpu():
        expected = as_tuple(function(*arguments, **keywords))
    assert len(actual) == len(expected)
    for ours, theirs in zip(actual, expected):
        rtol = 0 if exact else RTOL.get(ours.dtype, 0)
        near = 0 if rtol == 0 else atol * 1e-7 if ours.dtype == torch.float64 else atol
        torch.testing.assert_close(ours, theirs, rtol=rtol, atol=near, equal_nan=True)
    return actual


def misaligned(tensor):
    return torch.cat([tensor.new_zeros(1), tensor.flatten()])[1:].view(tensor.shape)
