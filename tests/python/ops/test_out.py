"""`out=`, in opwheel.ops and under the upstream names."""

import math

import pytest
import torch
from torch import tensor

from opwheel import ops
from support.torchscript import script, trace

SRC, INDEX, INDPTR = tensor([1.0, 2, 3, 4]), tensor([0, 0, 2, 2]), tensor([0, 2, 2, 4])

# For out = [5, 7, 3].
EXPECTED = {
    "scatter_sum": [8, 7, 10],
    "scatter_mean": [4, 7, 5],
    "scatter_mul": [10, 7, 36],
    "scatter_min": [1, 7, 3],
    "scatter_max": [5, 7, 4],
    "segment_sum_coo": [8, 7, 10],
    "segment_mean_coo": [4, 7, 5],
    "segment_min_coo": [1, 7, 3],
    "segment_max_coo": [5, 7, 4],
    "segment_sum_csr": [3, 0, 7],
    "segment_mean_csr": [1.5, 0, 3.5],
    "segment_min_csr": [1, 0, 3],
    "segment_max_csr": [2, 0, 4],
    "gather_coo": [1, 1, 3],
    "gather_csr": [5, 1, 4],
}

IN_PYG = {
    **EXPECTED,
    "segment_mean_coo": [1.5, 7, 3.5],
    "segment_sum_csr": [8, 7, 10],
    "segment_min_csr": [1, 7, 3],
    "segment_max_csr": [5, 7, 4],
}

pytestmark = pytest.mark.parametrize(
    "module", [ops, torch.ops.torch_scatter, torch.ops.pyg], ids=["ops", "alias", "pyg"]
)
each_op = pytest.mark.parametrize("name", EXPECTED)


def call(module, name, out, src=SRC, shift=0):
    if name.startswith("scatter"):
        arguments = INDEX + shift, 0, out, None
    elif name.startswith("gather"):
        arguments = (INDEX[:3] if name.endswith("coo") else tensor([1, 2, 2, 2, 3])) + shift, out
    else:
        arguments = (INDEX + shift, out, None) if name.endswith("coo") else (INDPTR + shift, out)
    result = getattr(module, name)(src, *arguments)
    return result[0] if isinstance(result, tuple) else result


@each_op
def test_result_lands_in_out(module, name):
    storage = tensor([5.0, -1, 7, -1, 3, -1])
    out = storage[::2]
    assert call(module, name, out) is out
    assert out.tolist() == (IN_PYG if module is torch.ops.pyg else EXPECTED)[name]
    assert storage[1::2].tolist() == [-1, -1, -1]


def test_a_mean_that_overwrites_does_not_read_out(module):
    name = "segment_mean_coo" if module is torch.ops.pyg else "segment_mean_csr"
    assert call(module, name, tensor([math.nan, 0, math.inf])).tolist() == [1.5, 0, 3.5]


@each_op
def test_gradients_pass_through_out(module, name):
    src, out = (torch.randn(size, dtype=torch.float64, requires_grad=True) for size in (4, 3))
    assert torch.autograd.gradcheck(lambda src, out: call(module, name, out * 1, src), (src, out))


def op_behind(module, name):
    is_pygs_mean = module is torch.ops.pyg and name == "segment_mean_coo"
    return f"opwheel::{'_' * is_pygs_mean}{name}"


@each_op
def test_bad_index_leaves_out_untouched(module, name):
    out = tensor([5.0, 7, 3])
    with pytest.raises(RuntimeError, match=f"{op_behind(module, name)}: ind.* holds"):
        call(module, name, out, shift=2)
    assert out.tolist() == [5, 7, 3]


@each_op
@pytest.mark.parametrize(
    "out, pattern",
    [
        (torch.full((3, 3), 9.0), r"has shape \[3, 3\]"),
        (torch.full((3,), 9.0, dtype=torch.float64), "but is .*float64"),
        (tensor([9.0]).expand(3), "is expanded"),
    ],
    ids=["shape", "dtype", "expanded"],
)
def test_unfit_out_is_refused(module, name, out, pattern):
    with pytest.raises(RuntimeError, match=f"{op_behind(module, name)}: out .*{pattern}"):
        call(module, name, out)
    assert (out == 9).all()


@pytest.mark.parametrize("strides", [(1, 1), (2, 1), (1, 2), (2, 2)])
def test_out_that_overlaps_itself_is_refused(module, strides):
    storage = torch.full((16,), 9.0)
    pattern = f"segment_sum_csr: out has the stride {max(strides)} along dimension ., so .* overlap"
    with pytest.raises(RuntimeError, match=pattern):
        module.segment_sum_csr(torch.ones(4, 3), INDPTR, storage.as_strided((3, 3), strides))
    assert (storage == 9).all()


@pytest.mark.parametrize("strides", [(3, 1), (1, 3), (5, 2), (2, 5)])
def test_out_may_have_any_other_strides(module, strides):
    out = torch.zeros(16).as_strided((3, 3), strides)
    module.segment_sum_csr(torch.arange(12.0).view(4, 3), INDPTR, out)
    assert out.tolist() == [[3, 5, 7], [0, 0, 0], [15, 17, 19]]


def sum_by_ops(src, index, out):
    return ops.scatter_sum(src, index, 0, out, None)


def sum_by_alias(src, index, out):
    return torch.ops.torch_scatter.scatter_sum(src, index, 0, out, None)


@pytest.mark.parametrize(
    "record", [lambda function, _: script(function), trace], ids=["script", "trace"]
)
def test_recorded_code_refuses_an_out_that_overlaps_itself(module, record):
    src, storage = torch.ones(4, 3), torch.full((16,), 9.0)
    recorded = record(
        sum_by_ops if module is ops else sum_by_alias, (src, INDEX, torch.zeros(3, 3))
    )
    with pytest.raises(RuntimeError, match="elements may overlap"):
        recorded(src, INDEX, storage.as_strided((3, 3), (2, 1)))
    assert (storage == 9).all()


def test_out_may_be_src(module):
    src = tensor([1.0, 2, 3])
    module.scatter_sum(src, tensor([1, 2, 0]), 0, src, None)
    assert src.tolist() == [4, 3, 5]


def by_ops(src, index, out):
    ops.scatter_sum(src, index, 0, out, None)
    ops.scatter_max(src, index, 0, out, None)[0].add_(1)


def by_alias(src, index, out):
    torch.ops.torch_scatter.scatter_sum(src, index, 0, out, None)
    torch.ops.torch_scatter.scatter_max(src, index, 0, out, None)[0].add_(1)


def test_torchscript_keeps_a_call_whose_result_is_unused(module):
    scripted = script(by_ops if module is ops else by_alias)
    # The optimiser starts on the third run.
    for _ in range(4):
        out = torch.zeros(3)
        scripted(SRC, INDEX, out)
        assert out.tolist() == [4, 1, 8]
