"""How fast this machine moves memory, and how much of it a call takes. Linux only."""

from __future__ import annotations

import ctypes
import mmap
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from timing import medians
from workloads.workload import Backward, Call

# Far more than any cache.
PROBE_BYTES = 512 << 20
PR_SET_THP_DISABLE = 41


def _tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield from (value._indices(), value._values()) if value.is_sparse else (value,)
    elif isinstance(value, partial):
        yield from _tensors_in([value.func, *value.args, *value.keywords.values()])
    elif isinstance(value, Backward):
        yield from value.inputs()
    elif isinstance(value, (list, tuple, dict)):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _tensors_in(each)


def bytes_in(value: Any) -> int:
    """Of the tensors in a result, or those that a call takes."""
    return sum({each.data_ptr(): each.nbytes for each in _tensors_in(value)}.values())


@dataclass
class Footprint:
    """In bytes."""

    inputs: int
    outputs: int
    peak: int  # above what the process held before

    @property
    def scratch(self) -> int:
        return max(self.peak - self.outputs, 0)


def _status_bytes(field: str) -> int:
    found = re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(found[0]) * 1024


def footprint_of(call: Call) -> Footprint:
    libc = ctypes.CDLL(None)
    # Else the call would reuse freed blocks unseen.
    libc.malloc_trim(0)
    # Else a byte would count as the 2 MB of its huge page.
    libc.prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0)
    try:
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before = _status_bytes("VmRSS")
        result = call()
        peak = _status_bytes("VmHWM") - before
    finally:
        libc.prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0)
    return Footprint(bytes_in(call), bytes_in(result), peak)


def _fresh_block() -> Tensor:
    block = mmap.mmap(-1, PROBE_BYTES, mmap.MAP_PRIVATE)
    block.madvise(getattr(mmap, "MADV_HUGEPAGE"))  # noqa: B009
    return torch.frombuffer(block, dtype=torch.float32)


@dataclass
class Bandwidth:
    """In bytes a second, on all threads, with huge pages."""

    reading: float
    writing_fresh: float

    @classmethod
    def measure(cls) -> Bandwidth:
        block = _fresh_block().fill_(1)
        calls: list[Call] = [block.sum, lambda: _fresh_block().fill_(1)]
        return cls(*(PROBE_BYTES * 1000 / medians(call, {})["opwheel"] for call in calls))

    def floor(self, footprint: Footprint) -> float:
        """Milliseconds to read each input once, and write each output once."""
        return 1000 * (footprint.inputs / self.reading + footprint.outputs / self.writing_fresh)
