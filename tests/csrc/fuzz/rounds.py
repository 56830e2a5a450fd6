"""One round: a changed sample goes to an op, which must give the right value or a clear error."""

import functools
import math
import random
import re
from contextlib import suppress

import torch

from contract.case import as_tuple, is_inexact, map_tensors, tensors_in, widened, without
from opwheel._torch.loader import load_ops
from support import c_api
from support.calls import in_order
from support.devices import deterministic_algorithms
from support.instruction_sets import usable_instruction_sets
from support.tensor_bytes import bytes_of
from support.upstream_calls import CASE_OF, parameters_of, upstream_arguments

from .domains import has_reference, has_repeated_winners
from .mutations import mutated

# The references are loops in Python.
MOST_FOR_REFERENCE = 3000
MOST_FOR_COPY = 10**7


@functools.cache
def samples_of(case, dtype):
    torch.manual_seed(0)
    return list(case.samples(dtype)) if dtype else [case.large()]


def drawn_call(case):
    """With the defaults spelled out, so that they are changed too."""
    dtype = None if random.random() < 0.02 else random.choice(case.dtypes)
    declared = getattr(torch.ops.opwheel, case.op).default._schema.arguments
    defaults = {each.name: each.default_value for each in declared}
    sample = random.choice(samples_of(case, dtype))
    torch.manual_seed(random.getrandbits(32))
    call, mutations = mutated(map_tensors(torch.clone, {**defaults, **sample}))
    return {name: call[name] for name in defaults}, mutations


def by_schema(name, arguments):
    namespace, op = name.split("::")
    return as_tuple(getattr(getattr(torch.ops, namespace), op)(*arguments))


def by_c_api(name, arguments):
    return as_tuple(c_api.call(name, *arguments))


def drawn_name(case, call):
    """The op or one of its upstream names, with the arguments for it."""
    name = random.choice([f"opwheel::{case.op}", *case.upstream])
    arguments = None
    if name in CASE_OF and is_plain(call) and call.get(case.seed) is None and not case.check:
        given = {key: x for key, x in call.items() if x is not None or key in parameters_of(name)}
        # A changed call may have no upstream form.
        with suppress(AttributeError, LookupError, TypeError, ZeroDivisionError, RuntimeError):
            arguments = upstream_arguments(name, given)
    return (name, arguments) if arguments else (f"opwheel::{case.op}", in_order(case.op, call))


def is_plain(call):
    def is_plain_tensor(tensor):
        is_dense = tensor.layout == torch.strided and not (tensor.is_nested or tensor.is_quantized)
        is_lazy = tensor.is_neg() or tensor.is_conj() or tensor._is_zerotensor()
        return is_dense and not is_lazy

    return all(map(is_plain_tensor, tensors_in(call)))


def extent_of(tensor):
    return math.prod(max(size, 1) for size in tensor.shape)


def memory_of(call):
    whole = [torch.empty(0, dtype=torch.uint8).set_(x.untyped_storage()) for x in tensors_in(call)]
    return list(map(bytes_of, whole))


def laid_out_plainly(tensor):
    return torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor)


def in_double(tensor):
    return widened(tensor) if tensor.is_complex() else tensor.double()


def is_tame(call, results):
    """Whether rounding leaves the result alone, and the reference has the time."""
    tensors = [*tensors_in(call), *results]
    if sum(map(extent_of, tensors)) > MOST_FOR_REFERENCE:
        return False
    items = [x for value in call.values() for x in (value if isinstance(value, list) else [value])]
    numbers = [torch.tensor(float(x)) for x in items if type(x) in (int, float)]
    sizes = (in_double(each).abs() for each in [*tensors_in(call), *numbers])
    return all(((each == 0) | ((each > 1e-6) & (each < 2000))).all() for each in sizes)


def assert_same(actual, expected, tolerance=0.0):
    assert len(actual) == len(expected)
    for ours, theirs in zip(actual, expected):
        ours, theirs = widened(ours), widened(theirs)
        finite = theirs.flatten().abs().nan_to_num(0, 0, 0)
        scale = max(finite.max().item(), 1) if len(finite) else 1
        atol = tolerance * scale if is_inexact(ours) else 0
        torch.testing.assert_close(ours, theirs.to(ours.dtype), rtol=0, atol=atol, equal_nan=True)


def in_float64(case, call):
    """So that no decision hangs on rounding. Integer boxes would be computed in float32."""
    if case.op in ("fps", "grid_cluster"):
        return call
    names = [name for name in call if any(map(is_inexact, tensors_in(call[name])))]
    return map_tensors(in_double, call, [*names, "boxes1", "boxes2"])


def check_against_reference(case, call, results):
    if case.check:
        return case.check(*results, **call)
    wide = in_float64(case, call)
    actual = by_schema(f"opwheel::{case.op}", in_order(case.op, wide))
    expected = as_tuple(case.reference(**map_tensors(widened, wide)))
    assert_same(actual, [x.to(y.dtype) for x, y in zip(expected, actual)], 1e-9)


def play(case, seed):
    """Gives how far the call came: "refused", "accepted", "repeated" or "verified"."""
    random.seed(f"{case.op} {seed}")
    call, mutations = drawn_call(case)
    name, arguments = drawn_name(case, call)
    route, isa = random.choice([by_schema, by_c_api]), random.choice(usable_instruction_sets())
    print(f"seed {seed}, {mutations}, {name} {route.__name__} on {isa}: {described(call)}")
    load_ops().native.set_cpu(isa)
    torch.set_num_threads(random.choice([1, 2, 3]))

    before = is_plain(call) and memory_of(call)
    sizes = [1 if each.is_nested else extent_of(each) for each in tensors_in(call)]
    can_copy = max(sizes, default=0) < MOST_FOR_COPY
    plain = can_copy and plain_copy(call)
    try:
        results = route(name, arguments)
    except (RuntimeError, c_api.Failure) as error:
        assert re.search(rf"::({case.op}|{name.split('::')[1]})\b", str(error)), error
        assert not before or memory_of(call) == before, "an error must leave all untouched"
        return "refused"
    is_loop = name.startswith("torchaudio") and name.endswith("_core_loop")
    writes = is_loop or (not name.startswith("opwheel") and call.get("initial") is not None)
    assert writes or not before or memory_of(call) == before, "an argument was changed"
    if not plain or max(map(extent_of, results), default=0) >= MOST_FOR_COPY:
        return "accepted"
    # Of arguments that share memory and are all written to, the last one stays.
    if is_loop and len({x.untyped_storage().data_ptr() for x in arguments[2:]}) < len(results):
        return "accepted"
    # So too of groups with one winner, which no min or max gives.
    if case.op == "_write_winners" and has_repeated_winners(call["arg"], call["size"], call["dim"]):
        return "accepted"

    # With the flag, torch fills new tensors, so what the op leaves unwritten differs.
    torch.set_num_threads(1)
    with deterministic_algorithms(True):
        assert_same(results, by_schema(f"opwheel::{case.op}", in_order(case.op, plain)))
    if not is_tame(without(plain, case.seed), results) or not has_reference(case.op, plain):
        return "repeated"
    check_against_reference(case, plain, results)
    return "verified"


def plain_copy(call):
    """The same values, each contiguous in memory of its own; or None if torch cannot copy them."""
    try:
        return map_tensors(laid_out_plainly, call)
    except RuntimeError:
        return None


def described(call):
    def describe(value):
        if isinstance(value, list):
            return f"[{', '.join(str(describe(each)) for each in value)}]"
        if not torch.is_tensor(value):
            return value
        if not is_plain({"": value}):
            return "a foreign tensor"
        few = value.flatten().tolist() if extent_of(value) <= 12 else ""
        return f"{str(value.dtype)[6:]}{list(value.shape)} by {list(value.stride())} {few}"

    return ", ".join(f"{name}={describe(value)}" for name, value in call.items())
