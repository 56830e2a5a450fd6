"""What every op promises. An op joins with a Case: see case.py."""

import functools

import pytest
import torch

from contract.all_cases import CASES
from contract.case import (
    COMPLEX,
    FLOATS,
    column_major,
    map_tensors,
    tensors_in,
    values,
    widened,
)
from contract.running import (
    as_function,
    assert_identical,
    assert_matches,
    assert_solves,
    for_cases,
    for_cases_and_dtypes,
    gradients,
    run,
    solution_of,
)
from opwheel._torch.batching import supports_transforms
from opwheel._torch.fakes import supports_compilers
from opwheel._torch.loader import load_ops
from support.calls import first_dtype

NEED_PYTHON = "box_iou", "box_iou_rotated", "roi_pool", "_product_of_others"
BY_NAME = {case.op: case for case in CASES}


@functools.cache
def solved_samples(op, dtype):
    case = BY_NAME[op]
    return [(sample, solution_of(case, sample)) for sample in case.samples(dtype)]


@pytest.mark.completeness
def test_every_op_has_a_case():
    registered = {op["name"] for op in load_ops().table["ops"]}
    without_values = {"opwheel::cuda_version", "opwheel::_is_pinned", "opwheel::_new_empty"}
    assert registered - without_values == {f"opwheel::{name}" for name in BY_NAME}


@for_cases_and_dtypes()
def test_values(case, dtype, isa):
    for sample, expected in solved_samples(case.op, dtype):
        assert_solves(case, sample, expected)


@for_cases()
def test_results_have_memory_of_their_own(case):
    """In DJL an argument's memory can go when its array is closed."""
    for sample in case.samples(first_dtype(case)):
        given = [each.data_ptr() for each in tensors_in(sample)]
        assert not [each for each in run(case, sample) if each.numel() and each.data_ptr() in given]


@for_cases()
def test_samples_include_empty_input(case):
    samples = case.samples(first_dtype(case))
    assert any(each.numel() == 0 for x in samples for each in tensors_in([x, run(case, x)]))


def every_other_element(tensor):
    return torch.stack([torch.ones_like(tensor), tensor], -1)[..., 1]


def unaligned(tensor):
    return torch.cat([tensor.new_zeros(1), tensor.flatten()])[1:].view(tensor.shape)


@for_cases()
@pytest.mark.parametrize("layout", [every_other_element, column_major, unaligned])
def test_strides(case, layout):
    for sample in case.samples(first_dtype(case)):
        assert_identical(run(case, map_tensors(layout, sample)), run(case, sample))


@for_cases(lambda case: case.indices)
def test_int32_indices(case):
    for sample in case.samples(first_dtype(case)):
        narrow = map_tensors(torch.Tensor.int, sample, case.indices)
        assert_identical(run(case, narrow), run(case, sample))


@for_cases()
def test_threads_do_not_change_the_result(case, set_threads):
    sample = case.large()
    grad = torch.randn(run(case, sample)[case.result].shape)
    results = []
    for threads in 1, 2, 7:
        set_threads(threads)
        results.append((*run(case, sample), *gradients(case, sample, grad)))
    assert_identical(results[1], results[0])
    assert_identical(results[2], results[0])


@for_cases_and_dtypes(lambda case, dtype: case.differentiable and dtype in (FLOATS[0], COMPLEX[0]))
def test_gradcheck(case, dtype, request):
    # Its calls are slow, and the formulas of second derivatives are those of the CPU.
    emulated = request.config.option.device == "emulated"
    for sample in case.samples(dtype):
        function, leaves = as_function(case, sample, every_result=True)
        results = function(*leaves)
        if min(tensor.numel() for tensor in [*results, *leaves]) == 0:
            grads = torch.autograd.grad(sum(each.sum().abs() for each in results), leaves)
            assert [grad.shape for grad in grads] == [leaf.shape for leaf in leaves]
            continue
        # The fast mode checks one random direction and not each element.
        fast_mode = dtype.is_complex or sum(leaf.numel() for leaf in leaves) > 60
        assert torch.autograd.gradcheck(function, leaves, fast_mode=fast_mode)
        # Some are written in Python, for which torch must be new enough.
        if case.any_order and (supports_transforms() or case.op not in NEED_PYTHON):
            assert torch.autograd.gradgradcheck(function, leaves, fast_mode=fast_mode or emulated)


@for_cases(lambda case: case.differentiable and not case.any_order)
def test_second_derivative_raises(case):
    function, leaves = as_function(case, next(iter(case.samples(torch.float64))))
    for first in torch.autograd.grad(function(*leaves).pow(2).sum(), leaves, create_graph=True):
        with pytest.raises(RuntimeError, match=r"opwheel::_\w+: .* order is not supported"):
            first.sum().backward(retain_graph=True)


@for_cases(lambda case: len(case.differentiable) > 1)
def test_each_gradient_alone_equals_all_together(case):
    sample = next(iter(case.samples(torch.float64)))
    function, leaves = as_function(case, sample)
    grad = torch.randn_like(function(*leaves))
    for leaf, expected in zip(leaves, gradients(case, sample, grad)):
        result = function(*[each if each is leaf else each.detach() for each in leaves])
        assert_identical(torch.autograd.grad(result, leaf, grad), [expected])


@for_cases(lambda case: case.differentiable)
def test_a_sparse_incoming_gradient(case):
    """An embedding with sparse=True gives one."""
    sample = next(iter(case.samples(torch.float64)))
    grad = torch.randn_like(run(case, sample)[case.result]).relu()
    assert_identical(gradients(case, sample, grad.to_sparse()), gradients(case, sample, grad))


@for_cases_and_dtypes(lambda case, dtype: case.differentiable and dtype in FLOATS[1:] + COMPLEX[1:])
def test_gradients_in_narrow_dtypes(case, dtype):
    for sample in case.samples(dtype):
        result = run(case, sample)[case.result]
        grad = values(result.dtype, *result.shape)
        wide = map_tensors(widened, sample)
        for ours, exact in zip(gradients(case, sample, grad), gradients(case, wide, widened(grad))):
            assert ours.dtype == dtype
            assert_matches(case, ours, exact)


def floating_names(sample):
    return [
        name
        for name, value in sample.items()
        if any(each.is_floating_point() for each in tensors_in(value))
    ]


@for_cases(lambda case: case.op[0] != "_" and torch.bfloat16 in case.dtypes)
def test_autocast_takes_any_mix_and_computes_in_float32(case):
    sample = max(case.samples(torch.bfloat16), key=lambda sample: len(floating_names(sample)))
    full = map_tensors(torch.Tensor.float, sample, floating_names(sample))
    grad = torch.randn(run(case, full)[case.result].shape).bfloat16().float()
    expected = (*run(case, full), *gradients(case, full, grad))
    like = "initial" if "initial" in sample else case.data
    for name in floating_names(sample):
        mixed = {**full, name: sample[name]}
        function, leaves = as_function(case, mixed)
        with torch.autocast("cpu", dtype=torch.bfloat16):
            results, out = run(case, mixed), function(*leaves)
        dtype = torch.float32 if case.widens else like and tensors_in(mixed[like])[0].dtype
        assert not like or out.dtype == dtype
        grads = torch.autograd.grad(out, leaves, grad.to(out.dtype)) if leaves else ()
        assert [each.dtype for each in grads] == [leaf.dtype for leaf in leaves]
        for ours, exact in zip((*results, *grads), expected):
            assert_matches(case, ours, exact)


@for_cases()
def test_bad_input(case):
    good = next(iter(case.samples(first_dtype(case))))
    for changes, pattern in case.bad():
        with pytest.raises(RuntimeError, match=f"opwheel::{case.op}: .*{pattern}"):
            run(case, {**good, **changes})


def with_shrunken_storage(tensor):
    tensor = tensor.clone()
    if hasattr(tensor, "untyped_storage"):
        tensor.untyped_storage().resize_(min(1, tensor.numel() - 1))
    else:
        tensor.storage().resize_(min(1, tensor.numel() - 1))
    return tensor


def with_foreign_dtype(tensor):
    return torch.quantize_per_tensor(tensor.float(), 1.0, 0, torch.qint8)


@for_cases(lambda case: COMPLEX[1] not in case.dtypes)
def test_complex_numbers_are_refused(case):
    good = next(iter(case.samples(first_dtype(case))))
    for name in [name for name, value in good.items() if tensors_in(value)]:
        pattern = rf"opwheel::{case.op}: .*{name}(\[0\])?\)? must be .*, but is complex64"
        with pytest.raises(RuntimeError, match=pattern):
            run(case, map_tensors(lambda tensor: tensor.to(torch.complex64), good, [name]))


@for_cases(lambda case: COMPLEX[1] in case.dtypes)
def test_a_conjugate_view_reads_as_its_values(case):
    for sample in case.samples(COMPLEX[1]):
        lazy = map_tensors(lambda tensor: tensor.conj().resolve_conj().conj(), sample)
        assert_identical(run(case, lazy), run(case, sample))


@for_cases()
@pytest.mark.parametrize(
    "spoil, pattern",
    [
        (lambda tensor: tensor.to_sparse(), "must be a dense tensor"),
        (with_shrunken_storage, "has shape .*, but its storage holds"),
        (with_foreign_dtype, "must be .*, but is an unsupported dtype"),
    ],
    ids=["layout", "storage", "dtype"],
)
def test_each_tensor_is_checked(case, spoil, pattern):
    good = next(iter(case.samples(first_dtype(case))))
    for name in [name for name, value in good.items() if tensors_in(value)]:
        with pytest.raises(
            RuntimeError, match=rf"opwheel::{case.op}: .*{name}(\[0\])?\)? {pattern}"
        ):
            run(case, map_tensors(spoil, good, [name]))


@for_cases()
def test_each_tensor_s_device_is_checked(case):
    good = next(iter(case.samples(first_dtype(case))))
    names = [name for name, value in good.items() if tensors_in(value)]
    for name in names:
        # Where its only tensor is on meta, the call asks for shapes: see tests/python/compile.
        if not supports_compilers() or set(names) - {case.seed} != {name}:
            with pytest.raises(
                RuntimeError, match=rf"opwheel::{case.op}: .*{name}(\[0\])?\)? is on meta"
            ):
                run(case, map_tensors(lambda tensor: tensor.to("meta"), good, [name]))
