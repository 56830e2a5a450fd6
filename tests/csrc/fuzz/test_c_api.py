"""The C functions on any sizes, kinds and names. Pointers are valid or null, as C demands."""

import ctypes
import math
import random
from collections import Counter

import torch

from contract.all_cases import CASES
from opwheel._base.op_table import recorded_signatures
from support import c_api
from support.c_api import C, Failure, Value
from support.calls import first_dtype, in_order

from .mutations import HUGE, SIZES
from .rounds import samples_of

NAMES = [each["name"] for each in recorded_signatures()]
ITEM_SIZES = {code: torch.empty(0, dtype=x).element_size() for x, code in c_api.DTYPES.items()}


def any_integer():
    far = random.choice([-1, random.choice(HUGE), -random.choice(HUGE) - 1])
    return random.choice([*random.choices(range(4), k=5), random.choice(SIZES), far])


def off_or_right(right):
    return random.choice([*[right] * 6, max(right - 1, 0), right + 1])


def make_and_read():
    code = random.choice([*ITEM_SIZES, -1, 8, 12, 16, 2**31 - 1])
    shape = [any_integer() for _ in range(random.choice([0, 1, 2, 3, 6, 70]))]
    needed = math.prod(shape) * ITEM_SIZES.get(code, 1)
    data = random.randbytes(off_or_right(needed if 0 <= needed < 10**6 else 8))
    print(f"dtype {code}, shape {shape}, {len(data)} bytes")
    handle = c_api.new(code, shape, data)
    try:
        assert len(data) == needed and min(shape, default=0) >= 0
        sizes = (ctypes.c_int64 * off_or_right(len(shape)))()
        c_api.check(C.opwheel_tensor_shape(handle, sizes, len(sizes)))
        assert sizes[: len(shape)] == shape
        read = ctypes.create_string_buffer(off_or_right(needed))
        c_api.check(C.opwheel_tensor_read(handle, read, ctypes.c_int64(len(read))))
        is_bool = code == c_api.DTYPES[torch.bool]
        assert read.raw == (bytes(map(bool, data)) if is_bool else data)
    finally:
        C.opwheel_tensor_free(handle)


def test_a_tensor_reads_as_it_was_made_or_is_refused(seeds):
    outcomes = Counter()
    for seed in seeds:
        random.seed(seed)
        for _ in range(20):
            try:
                make_and_read()
                outcomes["read"] += 1
            except Failure as error:
                assert str(error).startswith("opwheel_tensor_"), error
                outcomes["refused"] += 1
    assert outcomes["read"] and outcomes["refused"]


def any_tensor():
    shape = random.choices(range(5), k=random.randrange(5))
    return random.choice([torch.ones(shape), torch.zeros(shape).long()])


def any_value():
    kind = random.choice([*c_api.KINDS, c_api.TENSOR, c_api.TENSOR, any_integer()])
    count = random.randrange(4)
    pointing = {
        c_api.TENSOR: any_tensor,
        c_api.STRING: lambda: random.choice(["sum", "", "\0größe"]),
        c_api.INTS: lambda: [any_integer() for _ in range(count)],
        c_api.TENSORS: lambda: c_api.Tensors(any_tensor() for _ in range(count)),
    }
    if kind not in pointing:
        return Value(kind=kind, integer=any_integer())
    return random.choice([Value(kind=kind), pointing[kind](), pointing[kind]()])


def any_call():
    """Random values hardly ever fit, so half of the calls start from a sample that does."""
    if random.random() < 0.5:
        case = random.choice(CASES)
        sample = random.choice(samples_of(case, first_dtype(case)))
        arguments = in_order(case.op, sample)
        arguments = [any_value() if random.random() < 0.1 else each for each in arguments]
        return f"opwheel::{case.op}", arguments
    name = random.choice(NAMES)
    name = random.choice([name, name, name, name[: random.randrange(len(name))], name * 99])
    return name, [any_value() for _ in range(random.choice([0, 1, 2, 2, 3, 4, 6, 20]))]


def test_a_call_with_any_values_gives_results_or_a_message(seeds):
    outcomes = Counter()
    for seed in seeds:
        random.seed(seed)
        for _ in range(50):
            name, arguments = any_call()
            print(f"seed {seed}, {name[:60]}")
            try:
                assert c_api.call(name, *arguments, capacity=random.choice([0, 1, *[None] * 6]))
                outcomes["results"] += 1
            except Failure as error:
                assert name in str(error) or str(error).startswith("opwheel::"), error
                outcomes["refused"] += 1
    assert min(outcomes["results"], outcomes["refused"]) > sum(outcomes.values()) / 10, outcomes
