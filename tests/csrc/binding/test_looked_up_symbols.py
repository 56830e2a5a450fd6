"""The library finds a few of torch's functions by name, and only once a CUDA tensor comes."""

import ctypes
import re
import sys

import torch

import opwheel

LOOKED_UP = {"torch_cpu": [b"globalContext", b"deterministicAlgorithms"]}
if torch.version.cuda:
    LOOKED_UP["c10_cuda"] = [b"getCurrentCUDAStream", b"stream"]


def test_this_torch_has_them():
    file = {"win32": "{}.dll", "darwin": "lib{}.dylib"}.get(sys.platform, "lib{}.so")
    mangled = rb"\?%s@[!-~]+" if sys.platform == "win32" else rb"_ZNK?(?:2at|3c104cuda)\w*\d%sE\w"
    content = opwheel.library_path().read_bytes()
    for stem, functions in LOOKED_UP.items():
        for function in functions:
            (name,) = set(re.findall(rb"\0(%s)(?=\0)" % (mangled % function), content))
            assert hasattr(ctypes.CDLL(file.format(stem)), name.decode()), name
