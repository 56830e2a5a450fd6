"""A first look at a device: one call of each op."""

from contract.case import tensors_in
from contract.running import assert_solves, for_cases, solution_of
from support.calls import first_dtype


@for_cases(lambda case: case.on_cuda)
def test_one_sample(case):
    samples = case.samples(first_dtype(case))
    sample = next(x for x in samples if all(each.numel() for each in tensors_in(x)))
    assert_solves(case, sample, solution_of(case, sample))
