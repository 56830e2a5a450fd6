"""The fake kernels against the real ones, on the contract's samples."""

import pytest
import sympy
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.testing._internal.optests import aot_autograd_check
from torch.utils._pytree import tree_leaves

from contract.all_cases import CASES
from contract.case import column_major, map_tensors
from support.calls import first_dtype

each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.op)


def op_of(case):
    return getattr(torch.ops.opwheel, case.op).default


def results_of(op, sample):
    return tree_leaves(op(**sample))


def value_of(size, sizes):
    return size if isinstance(size, int) else size.node.expr.xreplace(sizes)


def assert_describes(fake, real, sizes):
    """`sizes` gathers the sizes that depend on values, which must agree between results."""
    assert (fake is None) == (real is None)
    if not torch.is_tensor(real):
        return
    assert (fake.dtype, fake.device, fake.dim()) == (real.dtype, real.device, real.dim())
    for guess, size in zip(fake.shape, real.shape):
        if isinstance(guess, torch.SymInt):
            guess = sizes.setdefault(guess.node.expr, sympy.Integer(size))
        assert guess == size
    assert [value_of(each, sizes) for each in fake.stride()] == list(real.stride())


@pytest.mark.completeness
@each_case
def test_fake_results_are_laid_out_as_the_real_ones(case):
    samples = [sample for dtype in case.dtypes for sample in case.samples(dtype)]
    for sample in case.samples(first_dtype(case)):
        samples.append(map_tensors(column_major, sample))
        if case.indices:
            samples.append(map_tensors(torch.Tensor.int, sample, case.indices))
    mode = FakeTensorMode(shape_env=ShapeEnv(), static_shapes=True)
    for sample in samples:
        sizes = {}
        reals, fake_sample = results_of(op_of(case), sample), map_tensors(mode.from_tensor, sample)
        with mode:
            fakes = results_of(op_of(case), fake_sample)
        assert len(fakes) == len(reals)
        for fake, real in zip(fakes, reals):
            assert_describes(fake, real, sizes)


def kinds_of_call(case):
    """One sample for each choice of optional arguments."""
    kinds = {}
    for sample in case.samples(first_dtype(case)):
        kinds.setdefault(frozenset(name for name in sample if sample[name] is not None), sample)
    return kinds.values()


def opcheck(op, sample, **options):
    assert set(torch.library.opcheck(op, (), sample, **options).values()) == {"SUCCESS"}


@each_case
def test_opcheck(case):
    op = op_of(case)
    for plain in kinds_of_call(case):
        leaves = [name for name in case.differentiable if plain.get(name) is not None]
        sample = (
            map_tensors(lambda x: x.clone().requires_grad_(), plain, leaves) if leaves else plain
        )
        if case.result == 0 or not leaves:
            opcheck(op, sample)
            continue
        # opcheck adds the results up in the dtype of the first, and so fails if that is an integer.
        # The same check runs here with the floating one in front.
        opcheck(op, plain)
        opcheck(
            op, sample, test_utils=["test_schema", "test_autograd_registration", "test_faketensor"]
        )
        aot_autograd_check(lambda **given: op(**given)[case.result :: -1], (), sample, dynamic=True)


@each_case
def test_meta_gives_shapes_unless_they_depend_on_values(case):
    for sample in kinds_of_call(case):
        with FakeTensorMode(shape_env=ShapeEnv(), static_shapes=True) as mode:
            fakes = results_of(op_of(case), map_tensors(mode.from_tensor, sample))
        on_meta = map_tensors(lambda tensor: tensor.to("meta"), sample)
        if any(isinstance(fake.numel(), torch.SymInt) for fake in fakes if fake is not None):
            with pytest.raises(RuntimeError, match=f"opwheel::{case.op}: .* depends on values"):
                op_of(case)(**on_meta)
            continue
        for meta, real in zip(results_of(op_of(case), on_meta), results_of(op_of(case), sample)):
            assert meta is real is None or (meta.is_meta and meta.shape == real.shape)
