"""Random changes to the keyword arguments of a call. Each takes and gives a dict."""

import math
import random

import torch

from contract.case import FLOATS, INTEGERS, WIDTHS, map_tensors, without

# Too large to allocate under the memory cap, so a call that takes one must still be quick.
HUGE = (2**31 - 1, 2**31, 2**32 + 1, 2**40, 2**53, 2**60 - 1, 2**60, 2**62, 2**63 - 1)
SIZES = (0, 0, 1, 1, 5, 15, 17, 31, 32, 47, 49, 65, 257, *WIDTHS)
REALS = (
    math.nan,
    math.inf,
    0.0,
    5e-324,
    1e-40,
    1e-9,
    0.5,
    1.0,
    1e3,
    2.0**31,
    1e19,
    3.4e38,
    1.7e308,
)


def _tensor_name(call):
    return random.choice([name for name, value in call.items() if torch.is_tensor(value)])


def _changing_a_tensor(change):
    def mutation(call):
        name = _tensor_name(call)
        return {**call, name: change(call[name])}

    mutation.__name__ = change.__name__
    return mutation


def _integer_near(value):
    near = random.choice([value - 1, value + 1, 2 * value, -1, 0, 1, 2, random.choice(SIZES)])
    far = random.choice([random.choice(HUGE), -random.choice(HUGE) - 1])
    return max(min(random.choice([near, near, far]), 2**63 - 1), -(2**63))


def _real_near(value):
    return random.choice([1, 1, -1]) * random.choice([*REALS, *[value * random.uniform(0, 3)] * 5])


def _word_near(word):
    return random.choice(["", word[:-1], word.upper(), f"{word}\0", "größe", word * 999])


def _resized(tensor, dim, size):
    """It repeats or drops elements evenly, so that what was sorted stays so, with the same ends."""
    if tensor.numel() // max(tensor.size(dim), 1) * size > 10**7:
        raise ValueError("a copy would exceed the cap on allocations")
    if not tensor.size(dim):
        return tensor.new_zeros(*tensor.shape[:dim], size, *tensor.shape[dim + 1 :])
    return tensor.index_select(dim, torch.linspace(0, tensor.size(dim) - 1, size).round().long())


def _expanded(tensor, dim, size):
    shape = (*tensor.shape[:dim], size, *tensor.shape[dim + 1 :])
    return _resized(tensor, dim, 1).expand(shape)


def _everywhere(call, resize, size):
    """Changes a size wherever it stands, which often leaves the call valid."""
    old = random.choice(call[_tensor_name(call)].shape)

    def change(value):
        for dim in range(value.dim()) if torch.is_tensor(value) else ():
            value = resize(value, dim, size) if value.size(dim) == old else value
        return size if type(value) is int and value == old else value

    return {name: change(value) for name, value in call.items()}


def other_size_everywhere(call):
    return _everywhere(call, _resized, random.choice(SIZES))


def no_size_everywhere(call):
    return _everywhere(call, _resized, 0)


def other_dtype_everywhere(call):
    old, new = call[_tensor_name(call)].dtype, random.choice(FLOATS + INTEGERS)
    return map_tensors(lambda tensor: tensor.to(new) if tensor.dtype == old else tensor, call)


def other_number(call):
    name = random.choice([name for name, value in call.items() if not torch.is_tensor(value)])
    change = {int: _integer_near, float: _real_near, bool: lambda flag: not flag, str: _word_near}
    return {**call, name: change[type(call[name])](call[name])}


def left_out(call):
    """Not a flag, for which torch reads None as False."""
    return {**call, random.choice([name for name in call if type(call[name]) is not bool]): None}


def _list_names(call):
    return [name for name, value in call.items() if isinstance(value, list)]


def _with_length(call, names):
    length = random.choice([0, 1, 2, 3, 17])
    return {**call, **{name: (call[name] * length)[:length] for name in names}}


def other_length(call):
    return _with_length(call, [random.choice(_list_names(call))])


def other_length_everywhere(call):
    return _with_length(call, _list_names(call))


def given_twice(call):
    return {**call, _tensor_name(call): call[_tensor_name(call)]}


@_changing_a_tensor
def other_size(tensor):
    dim = random.randrange(tensor.dim())
    sizes = [max(tensor.size(dim) - 1, 0), tensor.size(dim) + 1, random.choice(SIZES)]
    return _resized(tensor, dim, random.choice(sizes))


@_changing_a_tensor
def other_rank(tensor):
    dim = random.randint(0, tensor.dim())
    return tensor.unsqueeze(dim) if random.random() < 0.6 else tensor.select(dim, 0)


@_changing_a_tensor
def other_dtype(tensor):
    return tensor.to(random.choice([*FLOATS, *INTEGERS, torch.complex64]))


@_changing_a_tensor
def other_values(tensor):
    flat = tensor.flatten().clone()
    for _ in range(random.choice([1, 1, 2, 5])):
        at = random.choice([0, len(flat) - 1, random.randrange(len(flat))])
        where = random.choice([at, at, at, slice(at, None), slice(at % 3, None, 3)])
        if flat.is_floating_point():
            flat[where] = torch.tensor(_real_near(flat[at].item()), dtype=torch.float64)
        else:
            flat[where] = torch.tensor(_integer_near(int(flat[at])))
    return flat.view(tensor.shape)


@_changing_a_tensor
def scaled(tensor):
    return (tensor.double() * _real_near(1.0)).to(tensor.dtype)


@_changing_a_tensor
def shuffled(tensor):
    return tensor.flatten()[torch.randperm(tensor.numel())].view(tensor.shape)


@_changing_a_tensor
def other_strides(tensor):
    """The same values, in any order of dimensions, with gaps and an offset."""
    strides, span = [0] * tensor.dim(), 1
    for dim in random.sample(range(tensor.dim()), tensor.dim()):
        strides[dim] = span = span * random.choice([1, 1, 2]) + random.choice([0, 0, 1])
        span *= max(tensor.size(dim), 1)
    offset = random.choice([0, 1, 3])
    # The storage ends with the last element, so that the sanitizer sees a read past it.
    last = sum(max(size - 1, 0) * stride for size, stride in zip(tensor.shape, strides))
    storage = tensor.new_ones(offset + last + 1)
    return storage.as_strided(tensor.shape, strides, offset).copy_(tensor)


@_changing_a_tensor
def expanded(tensor):
    dim = random.randrange(tensor.dim())
    return _expanded(tensor, dim, tensor.size(dim))


def overlapping(call):
    """One tensor becomes a view into another's memory."""
    name, other = _tensor_name(call), call[_tensor_name(call)]
    view = other.as_strided(call[name].shape, call[name].stride(), random.choice([0, 0, 1]))
    return {**call, name: view}


def huge_size_everywhere(call):
    return _everywhere(call, _expanded, random.choice(HUGE))


@_changing_a_tensor
def huge_size(tensor):
    return _expanded(tensor, random.randrange(tensor.dim()), random.choice(HUGE))


@_changing_a_tensor
def foreign(tensor):
    """Its elements are not simply where its strides say."""
    return random.choice(
        [
            lambda: torch._neg_view(-tensor),
            lambda: tensor.conj().resolve_conj().conj(),
            lambda: torch._efficientzerotensor(tensor.shape, dtype=tensor.dtype),
            lambda: torch.quantize_per_tensor(tensor.float(), 1.0, 0, torch.qint32),
            lambda: torch.nested.nested_tensor([tensor, tensor]),
            lambda: tensor.to_mkldnn(),
            lambda: tensor.to_sparse(),
        ]
    )()


ORDINARY = [
    *[other_size_everywhere, other_number, other_values] * 3,
    *[other_strides, other_size, scaled] * 2,
    *[no_size_everywhere, other_dtype_everywhere, other_dtype, other_rank, shuffled, expanded],
    *[left_out, given_twice, overlapping],
]
# No mutation can follow one of these.
LAST = [huge_size_everywhere, huge_size_everywhere, huge_size, foreign]
OF_LISTS = [other_length, other_length_everywhere]


def _applied(mutation, call):
    """To most mutations, each item of a list is an argument of its own."""
    if mutation in (left_out, *OF_LISTS):
        return mutation(call)
    lists = _list_names(call)
    items = {(name, i): item for name in lists for i, item in enumerate(call[name])}
    changed = mutation({**without(call, *lists), **items})
    gathered = {name: [changed[name, i] for i in range(len(call[name]))] for name in lists}
    return {**without(changed, *items), **gathered}


def mutated(call):
    """The changed call, and the names of the mutations."""
    choices = ORDINARY + OF_LISTS if _list_names(call) else ORDINARY
    plan = random.choices(choices, k=random.choice([1, 1, 2, 2, 3, 5]))
    if random.random() < 0.2:
        plan = [*plan[1:], *[no_size_everywhere] * random.randint(0, 1), random.choice(LAST)]
    applied = []
    for mutation in plan:
        try:
            call = _applied(mutation, call)
        except (IndexError, KeyError, ValueError, TypeError, RuntimeError):
            # The call has nothing that this one can change, or torch refuses the change.
            continue
        applied.append(mutation.__name__)
    return call, applied
