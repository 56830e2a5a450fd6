"""A first look at a device: one call of each op."""

from contract.running import assert_solves, for_cases, solution_of
from support.calls import first_full_sample


@for_cases(lambda case: case.on_cuda)
def test_one_sample(case):
    sample = first_full_sample(case)
    assert_solves(case, sample, solution_of(case, sample))
