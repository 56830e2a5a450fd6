"""No op loses digits to a long sum, a narrow dtype or a large number."""

import pytest
import torch

from contract.case import RTOL, map_tensors, nothing, widened
from contract.running import assert_identical, for_cases, gradients, run
from support.calls import first_dtype


@pytest.mark.completeness
@for_cases()
def test_every_op_says_where_it_could_lose_digits(case):
    assert case.long and case.extreme, "give `long` and `extreme`, if only as `nothing`"


def with_gradients(case, sample):
    results = run(case, sample)
    # No float32 holds a tenth, so every addition rounds.
    grad = torch.full(results[case.result].shape, 0.1).to(results[case.result].dtype)
    return (*results, *gradients(case, sample, grad))


@pytest.mark.beyond_emulation
@for_cases(lambda case: case.long not in (None, nothing))
def test_long_sums_keep_up_with_float64(case, isa, set_threads):
    for sample in case.long():
        set_threads(2)
        results = with_gradients(case, sample)
        for ours, exact in zip(results, with_gradients(case, map_tensors(widened, sample))):
            torch.testing.assert_close(widened(ours), widened(exact), rtol=1e-5, atol=0)
        if isa != "any_order":
            set_threads(7)
            assert_identical(with_gradients(case, sample), results)


@for_cases(lambda case: case.extreme not in (None, nothing))
def test_extreme_input_gives_the_exact_result(case, isa):
    for sample, expected in case.extreme():
        results = run(case, sample)
        assert len(results) == len(expected)
        for ours, exact in zip(results, expected):
            if ours.is_floating_point():
                exact, rtol = torch.tensor(exact, dtype=torch.float64), RTOL[ours.dtype]
                torch.testing.assert_close(ours.double(), exact, rtol=rtol, atol=0, equal_nan=True)
            else:
                assert ours.tolist() == exact


@for_cases(lambda case: case.labels)
def test_cost_does_not_follow_a_label(case):
    """No memory holds a table of so many groups, and no loop over them would end."""
    samples = [each for each in case.samples(first_dtype(case)) if set(each) & set(case.labels)]
    assert samples
    for sample in samples:
        far_apart = map_tensors(lambda ids: (ids.long() + 1) * 10**15, sample, case.labels)
        assert_identical(run(case, far_apart), run(case, sample))
