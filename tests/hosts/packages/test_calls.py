"""What the ops of Java and .NET both promise."""

import itertools
from statistics import median

import pytest
import torch

from contract.all_cases import CASES
from contract.case import as_tuple, without
from opwheel import ops
from support.calls import first_dtype, in_order

from .wire import call, step, typed, value_of

SRC, INDEX = torch.tensor([1.0, 5.0, 2.0]), torch.tensor([0, 0, 1])


@pytest.fixture(params=["java", "dotnet"])
def host(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize(
    "name, form", [("java", None), ("dotnet", "tensors"), ("dotnet", "safe"), ("dotnet", "raw")]
)
def test_every_public_op_has_a_method_that_matches_python(request, name, form):
    samples = [
        (case, sample)
        for case in CASES
        if not case.op.startswith("_")
        for sample in itertools.islice(case.samples(first_dtype(case)), 12)
        # A method draws its own seed, so its results can be checked but not compared.
        if case.check or case.seed not in sample
    ]
    steps = [
        typed(case.op, *in_order(case.op, without(each, case.seed)), form=form)
        for case, each in samples
    ]
    for (case, sample), actual in zip(samples, request.getfixturevalue(name).values(*steps)):
        actual = as_tuple(tuple(actual))
        if case.check:
            case.check(*actual, **sample)
        else:
            expected = as_tuple(getattr(torch.ops.opwheel, case.op)(**sample))
            torch.testing.assert_close(actual, expected, rtol=0, atol=0, msg=case.op)


def test_complex_numbers_in_dotnet(dotnet):
    src = torch.tensor([1 + 2j, 5j, 3 - 4j], dtype=torch.complex128)
    ((sums,),) = dotnet.values(typed("scatter_sum", src, torch.tensor([0, 1, 0])))
    assert sums.tolist() == [4 - 2j, 5j]


def test_random_start_is_random(host):
    points = torch.rand(10_000, 3)
    plain, drawn = (typed("fps", points, None, None, None, None, 1, each) for each in (False, True))
    fixed, *starts = (picked.item() for (picked,) in host.values(plain, drawn, drawn, drawn))
    assert fixed == 0
    assert len(set(starts)) > 1


def test_any_name_can_be_called(host):
    by_default, upstream, seeded, (number,) = host.values(
        call("scatter_sum", SRC, INDEX, "default", None, 3),
        call("torch_scatter::scatter_max", SRC, INDEX, 0, None, None),
        call("graclus", torch.tensor([0, 1, 2]), torch.tensor([1, 0]), None, "new_seed"),
        call("cuda_version"),
    )
    assert [each.tolist() for each in by_default + upstream] == [[6, 2, 0], [5, 2], [1, 2]]
    assert seeded[0].tolist() == [0, 0]
    assert number == -1


def test_bad_input_is_an_exception_and_the_host_lives_on(host):
    expected = [
        (
            typed("scatter_sum", SRC, torch.tensor([0, 7, 1]), 0, None, 2),
            "opwheel::scatter_sum: index holds 7 at position 1, but dim_size is 2",
        ),
        (
            typed("scatter_sum", None, INDEX),
            "opwheel::scatter_sum: src must be a tensor, but is None",
        ),
        (typed("scatter_sum", SRC, INDEX, 0, "disposed"), "opwheel::scatter_sum: initial "),
        (call("nms", SRC, "foreign"), "opwheel::nms: scores is a "),
        (call("nms", SRC, SRC), "opwheel::nms: iou_threshold is missing, and has no default"),
        (
            call("ind2ptr", INDEX, 2.5),
            "opwheel::ind2ptr: size must be an int, but is the float 2.5",
        ),
        (call("größe"), "opwheel_call: op is 'größe', but opwheel has no op of that name"),
    ]
    *refused, after = host.take(*(each for each, _ in expected), typed("scatter_sum", SRC, INDEX))
    for outcome, (_, message) in zip(refused, expected):
        assert host.message_of(outcome).startswith(message)
    assert value_of(after)[0].tolist() == [6, 2]


def test_a_gradient_flows_through_roi_align(host):
    features = torch.randn(2, 3, 8, 8, requires_grad=True)
    rois = torch.tensor([[0.0, 1, 2, 9, 11], [1, 0, 0, 15, 7]])
    ops.roi_align(features, rois, (3, 2), 0.5).sum().backward()
    assert features.grad.count_nonzero() > 0
    (actual,) = host.values(step("gradient", features=features, rois=rois))
    torch.testing.assert_close(actual, features.grad, rtol=0, atol=0)


def test_eight_threads_and_100_000_calls_keep_memory_flat(host):
    """The runtime grows or shrinks now and then, but a leak adds to every round: to lose one
    32-byte block a call would add 3,200 kB."""
    (resident,) = host.values(step("stress", threads=8, calls=100_000, rounds=6))
    print(f"resident kB after each round: {resident}")
    assert median(after - before for before, after in zip(resident, resident[1:])) < 1500
