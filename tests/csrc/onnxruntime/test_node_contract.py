"""The contract's samples and bad inputs, through onnxruntime."""

import pytest
import torch
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

from contract.case import map_tensors, nothing, tensors_in
from contract.running import assert_matches, for_cases, for_cases_and_dtypes, run
from opwheel.onnx._catalog import our_ops
from support.calls import first_dtype
from support.onnx_nodes import Node, exporter_s_types

# Eager has torch's matrix product, which sums in another order than ours.
PRODUCTS = "segment_matmul", "_segment_outer", "grouped_matmul", "_grouped_matmul"


def exists_in_onnx(tensor):
    """It is not complex, and no two of its elements share memory."""
    fits = tensor.numel() * tensor.element_size() <= tensor.untyped_storage().nbytes()
    return fits and not tensor.is_complex()


def eager(case, sample):
    """As a node gives them: an empty list of ints is an output too."""
    results = getattr(torch.ops.opwheel, case.op)(**sample)
    declared = our_ops()[f"opwheel::{case.op}"]["results"]
    results = zip(declared, results if isinstance(results, tuple) else [results])
    return tensors_in([torch.tensor(x).long() if y["type"] == "int[]" else x for y, x in results])


def assert_as_eager(case, sample, **options):
    expected = eager(case, sample)
    if not expected:
        return
    given = map_tensors(torch.clone, sample)
    actual = Node(case.op, given, **options)(given)
    assert [(x.dtype, x.shape) for x in actual] == [(x.dtype, x.shape) for x in expected]
    if case.op in PRODUCTS:
        for ours, theirs in zip(actual, expected):
            assert_matches(case, ours, theirs)
    else:
        torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
    torch.testing.assert_close(
        tensors_in(given), tensors_in(sample), rtol=0, atol=0, equal_nan=True
    )


@for_cases_and_dtypes(lambda case, dtype: not dtype.is_complex)
def test_values_are_eager_s(case, dtype):
    for sample in case.samples(dtype):
        assert_as_eager(case, sample)


@for_cases()
def test_without_shapes(case):
    for sample in case.samples(first_dtype(case)):
        assert_as_eager(case, sample, shapes=None)


@for_cases()
def test_types_hold_where_the_exporter_has_lost_the_ranks(case):
    for sample in case.samples(first_dtype(case)):
        if sum(len(x) for x in sample.values() if isinstance(x, list) and tensors_in(x)) > 4:
            continue
        types = exporter_s_types(case.op, sample, knows_ranks=False)
        assert_as_eager(case, sample, types=types)
        for declared, result in zip(types, eager(case, sample)):
            sizes = result.shape if declared.sizes is None else declared.constant_sizes
            assert len(sizes) == result.dim()
            assert all(size in (None, real) for size, real in zip(sizes, result.shape))


@for_cases(lambda case: case.indices)
def test_int32_indices(case):
    for sample in case.samples(first_dtype(case)):
        assert_as_eager(case, map_tensors(torch.Tensor.int, sample, case.indices))


@for_cases(lambda case: case.op not in PRODUCTS)
def test_any_count_of_threads(case):
    sample = case.large()
    for threads in 1, 2, 7:
        assert_as_eager(case, sample, threads=threads)


@for_cases(lambda case: case.extreme not in (None, nothing))
def test_extreme_input(case):
    for sample, _ in case.extreme():
        if all(map(exists_in_onnx, tensors_in(sample))):
            assert_as_eager(case, sample)


@for_cases()
def test_bad_input_gives_eager_s_error(case):
    good = next(iter(case.samples(first_dtype(case))))
    types = exporter_s_types(case.op, good)
    for changes, _ in case.bad():
        sample = {**good, **changes}
        if not all(map(exists_in_onnx, tensors_in(sample))):
            continue
        with pytest.raises(RuntimeError) as in_eager:
            run(case, sample)
        with pytest.raises((Fail, InvalidArgument)) as raised:
            Node(case.op, sample, types)(sample)
        assert str(in_eager.value).splitlines()[0] in str(raised.value)
