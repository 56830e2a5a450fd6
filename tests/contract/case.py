"""What an op supplies to join the contract."""

import functools
from dataclasses import dataclass, field, replace
from typing import Callable, Optional, Tuple

import torch

from opwheel._base.op_table import recorded_signatures

FLOATS = (torch.float64, torch.float32, torch.float16, torch.bfloat16)
INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool)
COMPLEX = (torch.complex128, torch.complex64)

# One unit in the last place for the 16-bit floats, which are computed in float32 and rounded once.
RTOL = {torch.float64: 1e-12, torch.float32: 1e-5, torch.float16: 2**-10, torch.bfloat16: 2**-7}
RTOL.update({torch.complex128: RTOL[torch.float64], torch.complex64: RTOL[torch.float32]})

# Between them, these reach each width and count of vectors on each instruction set.
WIDTHS = (1, 2, 3, 4, 7, 8, 13, 16, 19, 33, 64, 70, 131)


@dataclass(eq=False)
class Case:
    op: str
    # Slow and obvious. It gets the op's keyword arguments, with tensors as float64, complex128 or
    # int64.
    # A random op has `check` in its place.
    reference: Optional[Callable]
    # From a dtype to sets of keyword arguments, empty tensors among them.
    samples: Callable
    # One set of float32 keyword arguments that is large enough to use threads.
    large: Callable
    # Pairs of changes to the first float32 sample, and a pattern for the error that they cause.
    bad: Callable
    dtypes: Tuple = FLOATS + INTEGERS
    # The argument whose dtype a floating result has.
    data: Optional[str] = "src"
    # The result is float32 for the 16-bit floats.
    widens: bool = False
    differentiable: Tuple = ()
    # Derivatives of any order, in both modes, and a rule for vmap: see test_transforms.py.
    any_order: bool = True
    # Arguments that may be int32 as well as int64.
    indices: Tuple = ()
    float32_atol: float = 1e-5
    # False for an op that refuses CUDA tensors.
    on_cuda: bool = True
    # The position of the result that `data` is about. Gradients are checked through every floating
    # one, and more closely through this.
    result: int = 0
    # Gets the results and the keyword arguments, and asserts what must hold.
    check: Optional[Callable] = None
    # Every op gives the next two, if only as `nothing`: see test_exactness.py.
    # Sets of float32 keyword arguments, in which a result or a gradient sums very many terms. Their
    # terms have one sign, so that each sum is also the sum of the magnitudes.
    long: Optional[Callable] = None
    # Pairs of keyword arguments from the far ends of their dtypes, and the exact results as lists.
    extreme: Optional[Callable] = None
    # Arguments whose values only name a group, and so must not decide the cost.
    labels: Tuple = ()
    # From a size to sets of keyword arguments whose sizes all grow with it, for the compilers. An
    # op that has upstream names or a function needs this.
    growing: Optional[Callable] = None
    # From each upstream name to our arguments in its order, as in "x y k cosine=False". A value
    # stands in where a sample has none.
    upstream: dict = field(default_factory=dict)
    # From such a name and a sample, to the sample with what only upstream requires.
    for_upstream: Callable = lambda name, sample: sample
    # From each function of opwheel.ops that builds on the op, to its calls for a size: tuples, or
    # dicts of keywords. One that has the op's own name and arguments gets `growing` unasked.
    calls: dict = field(default_factory=dict)
    # The same, for those that take or give sparse tensors.
    sparse_calls: dict = field(default_factory=dict)

    @property
    def seed(self):
        """The argument that a random op draws, or None."""
        signature = _signatures()[f"opwheel::{self.op}"]
        return signature["arguments"][signature["seed"]]["name"] if signature["seed"] >= 0 else None

    @property
    def is_traceable(self):
        """The tracer takes only tensors and lists of them as results, and none that is optional."""
        results = _signatures()[f"opwheel::{self.op}"]["results"]
        is_plain = all(x["type"].startswith("Tensor") and not x["optional"] for x in results)
        return is_plain or f"opwheel::_{self.op}" in _signatures()


@functools.cache
def _signatures():
    return {each["name"]: each for each in recorded_signatures()}


def nothing():
    return ()


def values(dtype, *shape):
    """Integers come from a small range, so that they tie."""
    if dtype.is_complex:
        return torch.randn(shape, dtype=torch.complex128).to(dtype)
    if dtype.is_floating_point:
        return torch.randn(shape, dtype=torch.float64).to(dtype)
    low, high = {torch.bool: (0, 2), torch.uint8: (0, 5)}.get(dtype, (-4, 5))
    return torch.randint(low, high, shape).to(dtype)


def random_index(groups, *shape):
    """Leaves group 1 empty."""
    index = torch.randint(groups, shape)
    return index.masked_fill(index == 1, 0)


def random_pointers(members, *shape):
    return torch.randint(members + 1, shape).sort().values


def ints(*items):
    return torch.tensor(items, dtype=torch.int64)


def pointers(sizes):
    return ints(0, *sizes).cumsum(0)


def without(sample, *names):
    return {name: value for name, value in sample.items() if name not in names}


def tensors_in(value):
    """A tensor, or those within a list or a sample."""
    if isinstance(value, (dict, list, tuple)):
        items = value.values() if isinstance(value, dict) else value
        return [tensor for each in items for tensor in tensors_in(each)]
    return [value] if torch.is_tensor(value) else []


def with_tensors(sample, tensors, names=None):
    """`tensors` take the places of those that it has."""
    rest = iter(tensors)
    return map_tensors(lambda _: next(rest), sample, names)


def _mapped(function, value):
    if isinstance(value, list):
        return [_mapped(function, each) for each in value]
    return function(value) if torch.is_tensor(value) else value


def map_tensors(function, sample, names=None):
    return {
        name: _mapped(function, value) if name in (names or sample) else value
        for name, value in sample.items()
    }


def is_inexact(tensor):
    return tensor.is_floating_point() or tensor.is_complex()


def widened(tensor):
    return (
        tensor.to(torch.promote_types(tensor.dtype, torch.float64))
        if is_inexact(tensor)
        else tensor.long()
    )


def dtypes_of(reduce):
    return FLOATS + INTEGERS + (COMPLEX if reduce in ("sum", "mean") else ())


def column_major(tensor):
    reverse = list(reversed(range(tensor.dim())))
    return tensor.permute(reverse).contiguous().permute(reverse)


def gradient_of(function, like, grad):
    """The transpose of a linear `function`, applied to `grad`."""
    point = torch.zeros_like(like, requires_grad=True)
    return gradients_or_zeros(function(point), [point], grad, create_graph=True)[0]


def _as_tensors(result):
    if result is None or torch.is_tensor(result) or result == []:
        return tensors_in(result)
    if isinstance(result, str):
        return [ints(*result.encode())]
    return tensors_in(result) or [torch.tensor(result)]


def as_tuple(result):
    """All as tensors. Those of a list stand in its place, and None is left out."""
    results = result if isinstance(result, tuple) else [result]
    return tuple(tensor for each in results for tensor in _as_tensors(each))


def also_in_pyg(name, order):
    """An `upstream` for a name that pyg-lib has too."""
    return {name: order, f"pyg::{name.partition('::')[2]}": order}


def unreachable():
    """The fields of an op that has no function and no upstream name."""
    return dict(growing=None, upstream={}, calls={}, sparse_calls={})


def backward_case(forward, op, wrt, dropped=(), **changes):
    """For an op that takes `out_grad` and the arguments of `forward`, but for those `dropped`."""

    def with_grad(sample):
        out = as_tuple(getattr(torch.ops.opwheel, forward.op)(**sample))[0]
        return dict(without(sample, *dropped), out_grad=values(out.dtype, *out.shape))

    def reference(out_grad, **sample):
        names = [name for name in wrt if sample.get(name) is not None]
        sample = map_tensors(lambda each: each.clone().requires_grad_(), sample, names)
        out = as_tuple(forward.reference(**sample))[0]
        return gradients_or_zeros(out, tensors_in([sample[name] for name in names]), out_grad)

    def bad():
        yield dict(out_grad=torch.zeros(1, 1, 1, 1, 1)), r"out_grad must .* \[1, 1, 1, 1, 1\]"
        yield from (pair for pair in forward.bad() if not set(pair[0]) & set(dropped))

    fields = dict(
        op=op,
        reference=reference,
        samples=lambda dtype: map(with_grad, forward.samples(dtype)),
        large=lambda: with_grad(forward.large()),
        bad=bad,
        dtypes=FLOATS,
        data=wrt[0],
        widens=False,
        differentiable=(),
        long=nothing,
        extreme=nothing,
        **unreachable(),
    )
    return replace(forward, **{**fields, **changes})


def gradients_or_zeros(out, leaves, grad, create_graph=False):
    options = dict(allow_unused=True, create_graph=create_graph)
    found = torch.autograd.grad(out, leaves, grad, **options) if out.requires_grad else ()
    found = found or [None] * len(leaves)
    return tuple(
        torch.zeros_like(leaf) if each is None else each for leaf, each in zip(leaves, found)
    )
