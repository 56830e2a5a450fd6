"""A trace that is made at one size is right at another."""

import io

import pytest
import torch

from contract.case import as_tuple
from contract.running import assert_identical, for_cases
from opwheel import ops
from opwheel._torch.table import find_op
from support import torchscript
from support.calling import Calling
from support.calls import first_dtype
from support.function_calls import apply, calls_of, functions_but
from support.paired_calls import alike_pairs, as_model
from support.upstream_calls import upstream_arguments

pytestmark = pytest.mark.filterwarnings("ignore::torch.jit._trace.TracerWarning")


def assert_follows(function, example, other):
    model, tensors = as_model(function, example, other)
    file = io.BytesIO()
    torchscript.save(torchscript.trace(Calling(model), tensors(0), check_trace=False), file)
    results = []
    for each in torchscript.load(io.BytesIO(file.getvalue())), model:
        torch.manual_seed(1)
        given = tensors(1)
        results.append((*as_tuple(each(*given)), *given))
    assert_identical(*results)


@pytest.mark.parametrize("name", functions_but(lambda case: not case.is_traceable))
@pytest.mark.parametrize("sizes", [(14, 9), (9, 14)])
def test_functions(name, sizes):
    for calls in zip(*(calls_of(name, n) for n in sizes)):
        assert_follows(lambda call: apply(getattr(ops, name), call), *calls)


@for_cases(lambda case: case.is_traceable and (case.op[0] != "_" or case.upstream))
def test_registered_ops_and_their_upstream_names(case):
    samples, op = list(case.samples(first_dtype(case))), find_op(f"opwheel::{case.op}")
    for pair in alike_pairs(samples):
        assert_follows(lambda call: op(**call), *pair)
    # The tracer takes no optional result, from torchaudio's own op either.
    for name in sorted(set(case.upstream) - {"torchaudio::rnnt_loss"}):
        calls = filter(None, (upstream_arguments(name, sample) for sample in samples))
        # Python lets None pass for a tensor that is not optional, and TorchScript does not.
        calls = [call for call in calls if case.op != "fps" or call[1] is not None]
        for pair in alike_pairs(calls):
            assert_follows(lambda call, name=name: find_op(name)(*call), *pair)


def test_a_mean_over_groups_that_the_input_counts():
    def model(x, index):
        return ops.scatter(x, index, 0, dim_size=x.size(0), reduce="max").mean()

    traced = torchscript.trace(model, (torch.ones(8), torch.arange(8)))
    assert traced(torch.ones(2), torch.arange(2)) == 1
