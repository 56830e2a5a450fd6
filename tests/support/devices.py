"""Runs tests that are written for the CPU on a GPU, or on the emulator of one."""

import contextlib
import ctypes
import functools
import sys
import types

import torch

import opwheel
from contract.all_cases import CASES
from opwheel._torch.loader import load_ops

# Floating atomics make two runs differ in the last place, and most tests compare runs exactly.
state = types.SimpleNamespace(deterministic=True, rerouting=True)


@functools.cache
def emulator():
    """Makes `emulated` a torch device, and gives the emulator's own functions."""
    folder = opwheel.library_path().parent
    torch.ops.load_library(folder / "libemulator_device.so")
    torch.utils.rename_privateuse1_backend("emulated")
    module = types.ModuleType("emulated")
    module.is_available = lambda: True
    module.current_device = lambda: 0
    module.device_count = lambda: 2
    module._is_in_bad_fork = lambda: False
    module.manual_seed_all = lambda seed: None
    module.get_amp_supported_dtype = lambda: [torch.float16]
    torch._register_device_module("emulated", module)
    sys.modules["torch.emulated"] = module
    return ctypes.CDLL(str(folder / "libemulator.so"))


def moved(value, device):
    """With the strides, the offset and the size of storage that it has, even if they are bad."""
    if isinstance(value, (list, tuple)):
        return type(value)(moved(each, device) for each in value)
    if not torch.is_tensor(value):
        return value
    value = value.detach()
    # Processes that share a GPU take turns at each wait, so only the way back has one.
    how = dict(copy=True, non_blocking=device == "cuda")
    elements = value.untyped_storage().nbytes() // value.element_size()
    # A result must not come back as a view, which autograd would not let a caller write to.
    if value.is_contiguous() and value.numel() == elements > 0 and not value.storage_offset():
        return value.to(device, **how)
    whole = value.as_strided([elements], [1], 0).to(device, **how)
    return whole.as_strided(value.shape, value.stride(), value.storage_offset())


@contextlib.contextmanager
def deterministic_algorithms(on):
    before = torch.are_deterministic_algorithms_enabled()
    # The public setter also imports the compiler.
    torch._C._set_deterministic_algorithms(on)
    try:
        yield
    finally:
        torch._C._set_deterministic_algorithms(before)


def is_movable(value):
    if isinstance(value, list):
        return all(map(is_movable, value))
    if not torch.is_tensor(value) or value.numel() == 0:
        return True
    last = value.storage_offset() + sum((n - 1) * s for n, s in zip(value.shape, value.stride()))
    return (last + 1) * value.element_size() <= value.untyped_storage().nbytes()


@contextlib.contextmanager
def on_cpu():
    """Within it, CPU tensors stay on the CPU."""
    before, state.rerouting = state.rerouting, False
    try:
        yield
    finally:
        state.rerouting = before


@functools.cache
def reroute(device):
    """From now on, each op moves CPU tensors to the device, and its results back.

    This happens below autograd, so backward passes and upstream names go there too.
    """

    def run(op, *arguments):
        if not state.rerouting or not all(map(is_movable, arguments)):
            return op._op_dk(torch._C.DispatchKey.CompositeExplicitAutograd, *arguments)
        with deterministic_algorithms(state.deterministic):
            return moved(op(*moved(arguments, device)), "cpu")

    library = torch.library.Library("opwheel", "IMPL")
    left_out = {case.op for case in CASES if not case.on_cuda}
    for name in {entry["name"].split("::")[1] for entry in load_ops().table["ops"]} - left_out:
        library.impl(name, functools.partial(run, getattr(torch.ops.opwheel, name).default), "CPU")
    return library
