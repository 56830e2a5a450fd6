"""Whose a symbol is, by its name, in C and in both manglings of C++."""

from __future__ import annotations

import re
from pathlib import Path

_HEADER = Path(__file__).resolve().parents[2] / "csrc/capi/opwheel.h"


def _mangled(*namespace: str) -> str:
    """A name that lies in this namespace, or has a type from it in its signature."""
    itanium = "".join(f"{len(part)}{part}" for part in namespace)
    msvc = "@".join(reversed(namespace))
    return rf"_Z.*N[rVK]*[RO]?{itanium}.*|\?.*@{msvc}@@.*"


C_API = frozenset(re.findall(r"(opwheel_\w+)\(", _HEADER.read_text(encoding="utf-8")))
# By role, the one export of each library that has no C API and links no torch.
WITHOUT_TORCH = {"kernels": "opwheel_cuda_kernels", "onnxruntime": "RegisterCustomOps"}

TORCH_SHIM = re.compile(r"(aoti_)?torch_\w+")
TORCH_CXX = re.compile("|".join(map(_mangled, ("at", "c10", "caffe2", "torch"))))
FOREIGN = {
    "Python": re.compile(r"_?Py[A-Z_]\w*"),
    "onnxruntime": re.compile(r"Ort[A-Z]\w*"),
    "OpenMP": re.compile(r"(GOMP|omp|kmp|__kmpc|_vcomp)_\w+"),
    "CUDA": re.compile(
        r"_*(cu(da|blas|dnn|fft|rand|solver|sparse)?|nvrtc)[A-Z]\w*"
        # These lie in torch's CUDA libraries.
        r"|aoti_torch_(cuda_|\w+_cuda_(stream|guard))\w*"
        f"|{_mangled('at', 'cuda')}|{_mangled('c10', 'cuda')}"
    ),
}
