"""The library finds a few of torch's functions by name, and only once a CUDA tensor comes."""

import ctypes
import re

import torch

import opwheel


def test_this_torch_has_them():
    names = set(
        re.findall(rb"\0(_ZNK?(?:2at|3c104cuda)\w+)(?=\0)", opwheel.library_path().read_bytes())
    )
    looked_up = {
        "libtorch_cpu.so": [b"13globalContextEv", b"23deterministicAlgorithmsEv"],
        "libc10_cuda.so": [b"20getCurrentCUDAStreamEa", b"6streamEv"] if torch.version.cuda else [],
    }
    for file, endings in looked_up.items():
        for ending in endings:
            (name,) = [each for each in names if each.endswith(ending)]
            assert hasattr(ctypes.CDLL(file), name.decode()), name
