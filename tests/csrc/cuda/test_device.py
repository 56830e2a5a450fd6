"""What ops promise about devices, apart from their values."""

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from contract.all_cases import CASES, CUDA_CASES
from contract.case import as_tuple, map_tensors, tensors_in
from opwheel import ops
from support import devices
from support.calls import first_dtype

for_cases = pytest.mark.parametrize("case", CUDA_CASES, ids=lambda case: case.op)


def first_sample(case):
    return next(iter(case.samples(first_dtype(case))))


def run(case, sample):
    return as_tuple(getattr(torch.ops.opwheel, case.op)(**sample))


def tensor_names(case, sample):
    return [name for name, value in sample.items() if tensors_in(value) and name != case.seed]


@for_cases
def test_results_are_on_the_device_of_the_arguments(case, device):
    last = torch.device(device, getattr(torch, device).device_count() - 1)
    sample = first_sample(case)
    results = run(case, map_tensors(lambda each: each.to(last), sample, tensor_names(case, sample)))
    assert {each.device for each in results} == {last}


@for_cases
def test_devices_may_not_be_mixed(case, device):
    sample = first_sample(case)
    names = tensor_names(case, sample)
    for name in names if len(names) > 1 else []:
        with pytest.raises(RuntimeError, match=f"opwheel::{case.op}: .*{name}(.0.)? is on cuda:0"):
            run(case, map_tensors(lambda each: each.to(device), sample, [name]))


@pytest.mark.parametrize("case", [x for x in CASES if not x.on_cuda], ids=lambda case: case.op)
def test_the_other_ops_say_that_they_need_the_cpu(case, device):
    sample = first_sample(case)
    with pytest.raises(RuntimeError, match=f"opwheel::{case.op}: .* is on cuda:0, but .* the CPU"):
        run(case, map_tensors(lambda each: each.to(device), sample, tensor_names(case, sample)))


@for_cases
def test_fake_results_are_on_cuda(case):
    sample = first_sample(case)
    with FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True):
        fakes = map_tensors(
            lambda each: torch.empty(each.shape, dtype=each.dtype, device="cuda"),
            sample,
            tensor_names(case, sample),
        )
        assert {each.device.type for each in run(case, fakes)} == {"cuda"}


def test_autocast_takes_a_mix_of_fake_cuda_tensors():
    """The emulated device lacks the dispatch key of CUDA's autocast."""
    seen = []

    class Record(FakeTensorMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            if op.namespace == "opwheel":
                seen.append([each.dtype for each in args])
            return super().__torch_dispatch__(op, types, args, kwargs or {})

    with Record():
        rowptr, value = (
            torch.empty(3, dtype=torch.int64, device="cuda"),
            torch.empty(3, device="cuda"),
        )
        dense = torch.empty(4, 2, dtype=torch.float16, device="cuda")
        torch.set_autocast_enabled("cuda", True)
        try:
            out = torch.ops.opwheel.spmm_sum(rowptr, rowptr, value, dense)
        finally:
            torch.set_autocast_enabled("cuda", False)
    assert out.dtype == torch.float16
    assert seen == [[torch.int64, torch.int64, torch.float32, torch.float32]]


def test_torch_s_flag_makes_a_scatter_deterministic(device):
    # Only terms that cancel show the order of a sum that is taken in float64.
    large = torch.randn(1300, 3) * 1e15
    src = torch.cat([large, torch.randn(1300, 3), -large]).to(device)
    index = torch.randint(50, [1300]).repeat(3).to(device)

    def distinct_sums(deterministic):
        with devices.deterministic_algorithms(deterministic):
            sums = [ops.scatter_sum(src, index, 0).cpu() for _ in range(10)]
        return len(torch.stack(sums).unique(dim=0))

    assert distinct_sums(True) == 1
    assert distinct_sums(False) > 1


def test_a_lack_of_memory_has_torch_s_words_and_does_no_harm(device):
    src, index = torch.ones(3).to(device), torch.zeros(3, dtype=torch.int64).to(device)
    with pytest.raises(RuntimeError, match=r"opwheel::scatter_sum: CUDA out of memory\."):
        ops.scatter_sum(src, index, dim_size=2**40)
    assert ops.scatter_sum(src, index).tolist() == [3]
