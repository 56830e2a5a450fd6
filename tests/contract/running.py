"""Runs a Case's op, and compares results."""

import pytest
import torch

from contract.all_cases import CASES
from contract.case import RTOL, as_tuple, is_inexact, map_tensors, tensors_in, widened, with_tensors


def for_cases(keep=lambda case: True):
    return pytest.mark.parametrize("case", list(filter(keep, CASES)), ids=lambda case: case.op)


def for_cases_and_dtypes(keep=lambda case, dtype: True):
    pairs = [(case, dtype) for case in CASES for dtype in case.dtypes if keep(case, dtype)]
    names = [f"{case.op}-{str(dtype)[6:]}" for case, dtype in pairs]
    return pytest.mark.parametrize("case, dtype", pairs, ids=names)


def run(case, sample):
    return as_tuple(getattr(torch.ops.opwheel, case.op)(**sample))


def assert_matches(case, actual, expected):
    if not is_inexact(actual):
        return torch.testing.assert_close(actual, expected.to(actual.dtype), rtol=0, atol=0)
    atol = 1e-12 if actual.dtype == widened(actual).dtype else case.float32_atol
    rtol = RTOL[actual.dtype]
    actual = widened(actual)
    torch.testing.assert_close(actual, expected.to(actual.dtype), rtol=rtol, atol=atol)


def solution_of(case, sample):
    return case.reference and as_tuple(case.reference(**map_tensors(widened, sample)))


def assert_solves(case, sample, expected):
    before = map_tensors(torch.clone, sample)
    actual = run(case, sample)
    given = tensors_in(sample[case.data] if case.data else expected or torch.tensor(0))[0].dtype
    assert actual[case.result].dtype == (
        torch.promote_types(given, torch.float32) if case.widens else given
    )
    if case.check:
        case.check(*actual, **sample)
    else:
        assert len(actual) == len(expected)
        for ours, theirs in zip(actual, expected):
            assert_matches(case, ours, theirs)
    for now, then in zip(tensors_in(sample), tensors_in(before)):
        assert torch.equal(widened(now), widened(then))


def assert_identical(actual, expected):
    assert [each.dtype for each in actual] == [each.dtype for each in expected]
    for ours, theirs in zip(actual, expected):
        torch.testing.assert_close(widened(ours), widened(theirs), rtol=0, atol=0)


def as_function(case, sample, every_result=False):
    """The op's floating result as a function of its differentiable tensors, and those."""
    given = {name: sample[name] for name in case.differentiable if sample.get(name) is not None}

    def function(*operands):
        results = run(case, {**sample, **with_tensors(given, operands)})
        floating = tuple(each for each in results if is_inexact(each))
        return floating if every_result else results[case.result]

    return function, [each.clone().requires_grad_() for each in tensors_in(given)]


def gradients(case, sample, grad):
    function, leaves = as_function(case, sample)
    return torch.autograd.grad(function(*leaves), leaves, grad) if leaves else ()
