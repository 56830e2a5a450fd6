"""opwheel.ops as a whole: documented, typed, scriptable, and true to the ops."""

import copy
import inspect
import io
from typing import List

import pytest
import torch
from torch import tensor
from torch.fx import symbolic_trace

from opwheel import ops
from support.function_calls import DENSE, SCRIPTABLE, SPARSE, apply, calls_of
from support.torchscript import load, save, script, trace

INDEX, INDPTR = tensor([0, 0, 2, 2]), tensor([0, 2, 2, 4])
SRC = tensor([1.0, -2, 3, 5])
BOXES = tensor([[0.0, 0, 4, 4], [0, 0, 4, 3], [1, 1, 2, 2], [0, 0, 4, 4]])
IMAGE = torch.arange(32.0).view(1, 2, 4, 4)
FUNCTIONS = [name for name in ops.__all__ if name.islower()]


def saved_and_loaded(function):
    file = io.BytesIO()
    save(script(function), file)
    return load(io.BytesIO(file.getvalue()))


@pytest.mark.completeness
def test_every_function_has_calls_on_a_case():
    assert {getattr(ops, name).__name__ for name in SCRIPTABLE} == {*DENSE, *SPARSE}
    assert all(DENSE.values()), "give its Case `growing` or `calls`"


@pytest.mark.completeness
@pytest.mark.parametrize("name", FUNCTIONS)
def test_documented_and_typed(name):
    signature = inspect.signature(getattr(ops, name))
    assert getattr(ops, name).__doc__
    assert signature.return_annotation is not signature.empty
    assert all(each.annotation is not each.empty for each in signature.parameters.values())


@pytest.mark.parametrize("name", SCRIPTABLE)
def test_scripted_and_saved_equals_eager(name):
    eager = getattr(ops, name)
    loaded = saved_and_loaded(eager)
    for given in calls_of(name, 9):
        # A saved function keeps no defaults.
        call, results = apply(inspect.signature(eager).bind, given), []
        call.apply_defaults()
        for function in eager, loaded:
            torch.manual_seed(1)
            results.append(function(*copy.deepcopy(call.args)))
        torch.testing.assert_close(*results, equal_nan=True)


@pytest.mark.parametrize(
    "layer, function, settings",
    [
        (ops.RoIAlign, ops.roi_align, (2, 0.5, 3, True)),
        (ops.RoIAlignRotated, ops.roi_align_rotated, (2, 0.5, 3)),
        (ops.RoIPool, ops.roi_pool, ((2, 1), 1)),
        (ops.PSRoIAlign, ops.ps_roi_align, ([1, 2], 0.5, 3)),
        (ops.PSRoIPool, ops.ps_roi_pool, (1, 0.5)),
    ],
)
def test_roi_layers(layer, function, settings):
    boxes = torch.cat([BOXES, BOXES[:, :1]], 1) if layer is ops.RoIAlignRotated else BOXES
    for module in (
        layer(*settings),
        saved_and_loaded(layer(*settings)),
        symbolic_trace(layer(*settings)),
    ):
        assert torch.equal(module(IMAGE, [boxes]), function(IMAGE, [boxes], *settings))
    assert f"output_size={settings[0]}" in repr(layer(*settings))


@pytest.mark.parametrize("bias", [True, False])
def test_deformable_layer_starts_and_acts_as_a_plain_one(bias):
    layers = []
    for layer in ops.DeformConv2d, torch.nn.Conv2d:
        torch.manual_seed(0)
        layers.append(layer(2, 4, (3, 1), 2, (1, 0), groups=2, bias=bias))
    torch.testing.assert_close(*(dict(layer.state_dict()) for layer in layers))
    for module in layers[0], saved_and_loaded(layers[0]), symbolic_trace(layers[0]):
        torch.testing.assert_close(module(IMAGE, torch.zeros(1, 6, 2, 2)), layers[1](IMAGE))
    with pytest.raises(ValueError, match="out_channels is 3, but groups is 2"):
        ops.DeformConv2d(2, 3, 1, groups=2)


@pytest.mark.filterwarnings("ignore::torch.jit._trace.TracerWarning")
@pytest.mark.parametrize(
    "function",
    [
        lambda src, index: ops.scatter_sum(src, index, dim_size=src.size(0)),
        lambda src, index: ops.scatter_mean(src, index, dim_size=src.size(0)),
        lambda src, index: ops.scatter_max(src, index),
        lambda src, index: ops.scatter_softmax(src, index),
        lambda src, index: ops.scatter_logsumexp(src, index),
        lambda src, index: ops.scatter_std(src, index),
    ],
    ids=["sum", "mean", "max", "softmax", "logsumexp", "std"],
)
def test_trace_follows_other_sizes(function):
    traced = trace(function, (SRC, INDEX))
    for size in 2, 9:
        arguments = torch.randn(size), torch.randint(size, (size,))
        torch.testing.assert_close(traced(*arguments), function(*arguments))


def pool_three_ways(image: torch.Tensor, rois: torch.Tensor, boxes: List[torch.Tensor]):
    return (
        ops.roi_align(image, rois, 2),
        ops.roi_align(image, boxes, (2, 2)),
        ops.roi_align(image, rois, [2, 2]),
    )


def test_roi_align_is_scriptable_in_each_form():
    image, rois = torch.randn(1, 2, 5, 5), torch.cat([torch.zeros(4, 1), BOXES], 1)
    expected = torch.ops.opwheel.roi_align(image, rois, 1.0, 2, 2)
    torch.testing.assert_close(script(pool_three_ways)(image, rois, [BOXES]), (expected,) * 3)


@pytest.mark.parametrize(
    "reduce, expected",
    [
        ("sum", [-1, 0, 8]),
        ("add", [-1, 0, 8]),
        ("mean", [-0.5, 0, 4]),
        ("min", [-2, 0, 3]),
        ("max", [1, 0, 5]),
    ],
)
def test_reduce_argument(reduce, expected):
    assert ops.scatter(SRC, INDEX, reduce=reduce).tolist() == expected
    assert ops.segment_coo(SRC, INDEX, reduce=reduce).tolist() == expected
    assert ops.segment_csr(SRC, INDPTR, reduce=reduce).tolist() == expected
    assert ops.spmm(INDPTR, INDEX, SRC, torch.ones(3, 1), reduce)[:, 0].tolist() == expected


@pytest.mark.parametrize("reduce, expected", [("min", [0, 1, 1, 0]), ("max", [1, 0, 0, 1])])
def test_spmm_keeps_the_winners_when_a_gradient_may_follow(reduce, expected):
    def product(value):
        return ops.spmm(INDPTR, INDEX, value, torch.ones(3, 1), reduce)

    for function in product, trace(product, SRC):
        value = SRC.clone().requires_grad_()
        function(value).sum().backward()
        assert value.grad.tolist() == expected


def test_scatter_multiplies_too():
    assert ops.scatter(SRC, INDEX, reduce="mul").tolist() == [-2, 1, 15]


@pytest.mark.parametrize("name", ["scatter", "segment_coo", "segment_csr", "spmm"])
def test_unknown_reduction(name):
    call = apply(inspect.signature(getattr(ops, name)).bind, calls_of(name, 4)[0])
    with pytest.raises(ValueError, match=f"opwheel::{name}: reduce must be .* but is 'median'"):
        getattr(ops, name)(**{**call.arguments, "reduce": "median"})
