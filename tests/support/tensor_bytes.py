"""A tensor's elements as bytes, in every dtype and on every torch."""

import ctypes

import torch


def bytes_of(tensor):
    dense = tensor.detach().contiguous()
    return ctypes.string_at(dense.data_ptr(), dense.numel() * dense.element_size())


def tensor_from(data, dtype, shape):
    tensor = torch.empty(tuple(shape), dtype=dtype)
    assert len(data) == tensor.numel() * tensor.element_size()
    ctypes.memmove(tensor.data_ptr(), data, len(data))
    return tensor
