"""The fuzzer's calls, on the GPU and on the CPU: both must refuse, or give the same."""

import random
import re
import resource
from collections import Counter
from pathlib import Path

import pytest
import torch

from contract.all_cases import CUDA_CASES
from contract.case import is_inexact, tensors_in, widened
from csrc.fuzz.domains import has_repeated_winners
from csrc.fuzz.rounds import (
    MOST_FOR_COPY,
    assert_same,
    by_schema,
    described,
    drawn_call,
    extent_of,
    is_plain,
)
from support import devices
from support.calls import in_order

MEMORY = 2**30
NO_MEMORY = "out of memory|not enough memory|can't allocate memory"
# Of the largest element of a result, by the count of bits of the narrowest floating argument.
TOLERANCES = {64: 1e-9, 32: 1e-4, 16: 2e-2}
# Like detectron2, that one settles an IoU at the threshold by the device.
CASES = [case for case in CUDA_CASES if case.op != "_nms_rotated_as_detectron2"]


@pytest.fixture
def capped_memory():
    """The fuzzer asks for too much on purpose."""
    torch.cuda.empty_cache()
    free, total = torch.cuda.mem_get_info()
    held = torch.cuda.memory_reserved()
    torch.cuda.set_per_process_memory_fraction((held + min(MEMORY, free)) / total)
    used = 1024 * int(re.search(r"VmData:\s+(\d+)", Path("/proc/self/status").read_text())[1])
    before = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (used + 2 * MEMORY, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_DATA, before)
    torch.cuda.set_per_process_memory_fraction(1.0)


def outcome_on(device, case, call):
    """The results, or None for a refusal."""
    try:
        arguments = devices.moved(in_order(case.op, call), device)
        return by_schema(f"opwheel::{case.op}", arguments)
    except RuntimeError as error:
        if re.search(NO_MEMORY, str(error)):
            raise MemoryError from error
        assert re.search(rf"opwheel::{case.op}\b", str(error)), error
        return None


def is_far_from_overflow(call):
    """Else the order of a sum decides whether it is finite, infinite or NaN."""
    numbers = [torch.tensor(x, dtype=torch.float64) for x in call.values() if type(x) is float]
    reals = [*filter(is_inexact, tensors_in(call)), *numbers]
    sizes = (widened(each).abs() for each in reals)
    return all(((each == 0) | ((each > 1e-12) & (each < 1e4))).all() for each in sizes)


def play(case, seed):
    random.seed(f"{case.op} {seed}")
    call, mutations = drawn_call(case)
    if not is_plain(call) or not devices.is_movable(list(call.values())):
        return "left out"
    # A billion samples on a few pixels take minutes. Far more are refused.
    if call.get("sampling_ratio") in range(16, 1000):
        return "left out"
    if case.seed and call[case.seed] is None:
        call[case.seed] = torch.tensor(seed)
    context = f"seed {seed}, {mutations}: {described(call)}"
    try:
        with devices.deterministic_algorithms(seed % 2 == 0):
            actual = outcome_on("cuda", case, call)
        expected = outcome_on("cpu", case, call)
    except MemoryError:
        return "left out"
    assert (actual is None) == (expected is None), context
    if actual is None:
        return "refused"
    assert [(x.shape, x.dtype) for x in actual] == [(x.shape, x.dtype) for x in expected], context
    tensors = [*tensors_in(call), *expected]
    if max(map(extent_of, tensors), default=0) > MOST_FOR_COPY:
        return "accepted"
    if case.op == "_write_winners" and has_repeated_winners(call["arg"], call["size"], call["dim"]):
        return "accepted"
    reals = filter(is_inexact, tensors)
    bits = min((torch.finfo(each.dtype).bits for each in reals), default=64)
    is_ordinary = is_far_from_overflow(call)
    for ours, theirs in zip(actual, expected):
        if is_ordinary or not is_inexact(ours):
            try:
                assert_same([ours.cpu()], [theirs], TOLERANCES[bits])
            except AssertionError as error:
                raise AssertionError(context) from error
    return "verified" if is_ordinary else "accepted"


@pytest.mark.filterwarnings("ignore:Casting complex", "ignore:.*nested tensors")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.op)
def test_the_gpu_does_as_the_cpu(case, request, capped_memory):
    seeds = range(*map(int, request.config.option.seeds.split(":")))
    outcomes = Counter(play(case, seed) for seed in seeds)
    assert outcomes["refused"] and outcomes["verified"], outcomes
