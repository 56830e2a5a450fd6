"""torch.func and forward mode: right for the ops that have any order, and else right or refused."""

import itertools

import pytest
import torch
from torch.autograd import forward_ad

from contract.all_cases import CASES
from contract.case import (
    COMPLEX,
    FLOATS,
    as_tuple,
    is_inexact,
    map_tensors,
    tensors_in,
    values,
    widened,
    with_tensors,
)
from contract.running import as_function, assert_matches, for_cases, for_cases_and_dtypes, run
from opwheel._torch import batching
from opwheel._torch.loader import load_ops
from support.calls import first_dtype
from support.transforms import EVERY_NESTING, FEW_NESTINGS, check_nestings, without_loops

pytestmark = pytest.mark.transforms


def has_any_order(case):
    return bool(case.differentiable) and case.any_order


def has_first_order(case):
    return bool(case.differentiable) and not case.any_order


def has_rule(case):
    return case.op in batching.RULES


def check_sample(case, sample, nestings, names=None):
    given = {x: sample[x] for x in names or case.differentiable if sample.get(x) is not None}

    def of(op):
        def function(*operands):
            # `out` is only looked at, but vmap must map it as it does the result.
            own = {**sample, **with_tensors(given, operands)}
            if "out" in own:
                own["out"] = own["src"] * 0
            return [each for each in as_tuple(op(**own)) if each.is_floating_point()]

        return function

    op = getattr(torch.ops.opwheel, case.op)
    check_nestings(of(op), of(case.reference), [x.detach() for x in tensors_in(given)], nestings)


@pytest.mark.completeness
def test_every_op_with_a_forward_derivative_is_checked_and_has_a_rule():
    forward = {op["name"].partition("::")[2] for op in load_ops().table["ops"] if op["tangents"]}
    checked = {case.op for case in CASES if has_any_order(case)}
    assert forward - checked == {f"_{op}_backward" for op in checked} & forward
    assert checked <= forward <= set(batching.RULES)


@pytest.mark.beyond_emulation
@for_cases(has_any_order)
def test_every_nesting(case):
    check_sample(case, next(iter(case.samples(torch.float64))), EVERY_NESTING)


@for_cases(has_any_order)
def test_nestings_on_every_sample(case, request):
    samples = list(case.samples(torch.float64))
    for sample in samples[:2] if request.config.option.device == "emulated" else samples:
        check_sample(case, sample, FEW_NESTINGS)


@for_cases(lambda case: has_any_order(case) and len(case.differentiable) > 1)
def test_each_argument_alone(case):
    for name in case.differentiable:
        check_sample(case, next(iter(case.samples(torch.float64))), FEW_NESTINGS, [name])


def tangent_of(function, primals, tangents):
    with forward_ad.dual_level():
        result = function(*map(forward_ad.make_dual, primals, tangents))
        return forward_ad.unpack_dual(result).tangent


@for_cases_and_dtypes(lambda case, dtype: has_any_order(case) and dtype in FLOATS[1:] + COMPLEX)
def test_tangents_in_other_dtypes(case, dtype):
    """The inner product with a gradient is the same in both modes."""
    sample = next(iter(case.samples(dtype)))
    function, leaves = as_function(case, sample)
    tangents = [values(dtype, *leaf.shape) for leaf in leaves]
    tangent = tangent_of(function, leaves, tangents)
    assert tangent.dtype == function(*leaves).dtype

    function, leaves = as_function(case, map_tensors(widened, sample))
    grad = torch.randn_like(widened(tangent))
    grads = torch.autograd.grad(function(*leaves), leaves, grad)
    backward = sum((x.conj() * y).sum() for x, y in zip(grads, tangents)).real
    terms = (grad.conj() * tangent).real
    assert abs(terms.sum() - backward) <= 4 * torch.finfo(dtype).eps * (grad * tangent).abs().sum()


@for_cases(has_any_order)
def test_a_tangent_has_memory_of_its_own(case):
    function, leaves = as_function(case, next(iter(case.samples(torch.float64))))
    for leaf in leaves:
        tangent = torch.ones_like(leaf)
        with forward_ad.dual_level(), torch.no_grad():
            function(*(forward_ad.make_dual(x, tangent) if x is leaf else x for x in leaves)).mul_(
                3
            )
        assert (tangent == 1).all()


def variants(name, tensor):
    """Three that the op takes as well. An index stays in range and in order."""
    if isinstance(tensor, list):
        return [list(each) for each in zip(*(variants(name, x) for x in tensor))]
    if is_inexact(tensor):
        return [tensor, tensor.flip(0) if tensor.dim() else -tensor, tensor / 2]
    if name == "arg":  # no member may win twice
        return [tensor, *(tensor.masked_fill(tensor % 2 == rest, -1) for rest in (0, 1))]
    return [tensor, tensor // 2, tensor.clamp(min=1) if tensor.gt(0).any() else tensor]


def under_vmap(case, sample, batches, dim=0):
    def function(*own):
        return run(case, {**sample, **dict(zip(batches, own))})

    def stacked(batch):
        if isinstance(batch[0], list):
            return [stacked(each) for each in zip(*batch)]
        return torch.stack(batch, dim)

    return torch.vmap(function, in_dims=dim)(*map(stacked, batches.values()))


def ways_to_map(sample):
    names = [name for name, value in sample.items() if tensors_in(value)]
    return [
        each
        for each in (*itertools.combinations(names, 1), names)
        if "out" in each or "out" not in names
    ]


@for_cases_and_dtypes(
    lambda case, dtype: has_rule(case) and dtype in (torch.float64, torch.int32, COMPLEX[1])
)
def test_vmap_makes_one_call_and_gives_each_sample_its_own(case, dtype, monkeypatch, request):
    monkeypatch.delattr(batching, "_one_by_one")
    samples = list(case.samples(dtype))
    for number, sample in enumerate(
        samples[:2] if request.config.option.device == "emulated" else samples
    ):
        for names in ways_to_map(sample):
            batches = {name: variants(name, sample[name]) for name in names}
            alone = [run(case, {**sample, **dict(zip(names, x))}) for x in zip(*batches.values())]
            if len({each[0].shape for each in alone}) > 1:
                pattern = f"opwheel::{case.op}: under vmap, .* different sizes; pass"
                with pytest.raises(RuntimeError, match=pattern):
                    under_vmap(case, sample, batches)
                continue
            with without_loops():
                together = under_vmap(case, sample, batches, -(number % 2))
            for ours, each in zip(together, zip(*alone)):
                assert ours.dtype == each[0].dtype
                assert_matches(case, ours, torch.stack(each))


@for_cases(has_rule)
def test_vmap_of_no_samples(case):
    sample = next(iter(case.samples(first_dtype(case))))
    for names in ways_to_map(sample):
        if sample.get("initial", sample.get("dim_size", 0)) is None and "src" not in names:
            continue
        empty = list(map(map_tensors(lambda x: x.expand(0, *x.shape), sample).get, names))
        results = torch.vmap(
            lambda *own, names=names: run(case, {**sample, **dict(zip(names, own))})
        )(*empty)
        assert [x.shape for x in results] == [(0, *x.shape) for x in run(case, sample)]


@for_cases(has_rule)
def test_bad_input_under_vmap_gets_its_own_error(case):
    good = next(iter(case.samples(first_dtype(case))))
    for changes, pattern in case.bad():
        bad = {**good, **changes}
        # A stack would mend strides, and take gigabytes for a huge view.
        if not all(each.is_contiguous() for each in tensors_in(changes)):
            continue
        for names in ways_to_map(bad):
            batches = {name: [bad[name]] * 2 for name in names}
            with pytest.raises(RuntimeError, match=f"opwheel::{case.op}: .*{pattern}"):
                under_vmap(case, bad, batches)


@for_cases(lambda case: not has_rule(case) and not case.seed)
def test_vmap_of_any_other_op_runs_each_sample(case):
    sample = next(iter(case.samples(first_dtype(case))))
    name = next(name for name, value in sample.items() if torch.is_tensor(value))
    with without_loops():
        together = under_vmap(case, sample, {name: [sample[name]] * 2})
    for ours, alone in zip(together, run(case, sample)):
        assert torch.equal(ours, torch.stack([alone] * 2))


@for_cases(has_first_order)
def test_any_other_op_has_its_gradient_by_torch_func(case):
    function, leaves = as_function(case, next(iter(case.samples(torch.float64))))
    expected = torch.autograd.functional.jacobian(function, tuple(leaves))
    places = tuple(range(len(leaves)))
    torch.testing.assert_close(torch.func.jacrev(function, places)(*leaves), expected)


@for_cases(has_first_order)
@pytest.mark.parametrize("transform", ["forward_ad", "jvp", "jacfwd", "hessian", "jacrev", "grad"])
def test_any_other_op_names_itself_and_the_transform_that_it_lacks(case, transform):
    function, leaves = as_function(case, next(iter(case.samples(torch.float64))))
    point, func = leaves[0].detach(), torch.func

    def loss(first):
        return function(first, *(leaf.detach() for leaf in leaves[1:])).pow(2).sum()

    attempts = dict(
        forward_ad=lambda: tangent_of(loss, [point], [point]),
        jvp=lambda: func.jvp(loss, (point,), (point,)),
        jacfwd=lambda: func.jacfwd(loss)(point),
        hessian=lambda: func.hessian(loss)(point),
        jacrev=lambda: func.jacrev(func.grad(loss))(point),
        grad=lambda: func.grad(lambda first: func.grad(loss)(first).sum())(point),
    )
    family = case.op.strip("_").replace("rspmm", "spmm").rsplit("_", case.op.startswith("gen"))[0]
    with pytest.raises(
        RuntimeError, match=f"opwheel::_?({case.op}|{family}).* not supported .*{transform}"
    ):
        attempts[transform]()
