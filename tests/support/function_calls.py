"""Calls of the functions of opwheel.ops, from the Cases."""

from contract.all_cases import CASES
from opwheel import ops

# These take dicts or call pymetis, and have tests of their own.
PYTHON_ALONE = "hetero_neighbor_sample", "hgt_sample", "metis"
SCRIPTABLE = [name for name in ops.__all__ if name.islower() and name not in PYTHON_ALONE]

# From a function's name to what gives its calls for a size.
_SAME_AS_THE_OP = {case.op: case.growing for case in CASES if case.op in SCRIPTABLE}
DENSE = {**_SAME_AS_THE_OP, **{name: x for case in CASES for name, x in case.calls.items()}}
SPARSE = {name: calls for case in CASES for name, calls in case.sparse_calls.items()}
FUNCTIONS = sorted(DENSE)


def functions_but(is_left_out):
    """Without those that are named after such a Case."""
    return sorted(set(FUNCTIONS) - {case.op for case in CASES if is_left_out(case)})


def apply(function, call):
    return function(**call) if isinstance(call, dict) else function(*call)


def calls_of(name, n):
    name = getattr(ops, name).__name__
    return list((DENSE.get(name) or SPARSE[name])(n))


def all_calls_of(name):
    """A function that makes them, and its arguments for a size."""
    function = getattr(ops, name)
    return lambda *calls: [apply(function, x) for x in calls], lambda n: (*calls_of(name, n),)
