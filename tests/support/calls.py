"""The contract's samples, for callers that have no keyword arguments."""

import torch

from contract.case import tensors_in


class Tensors(list):
    """For one that may be empty, and so could be taken for a list of ints."""


def first_dtype(case):
    return torch.float32 if torch.float32 in case.dtypes else case.dtypes[0]


def first_full_sample(case):
    """The first that has no empty tensor."""
    samples = case.samples(first_dtype(case))
    return next(x for x in samples if all(each.numel() for each in tensors_in(x)))


def _marked(argument, value):
    is_tensors = isinstance(value, list) and "List[Tensor]" in str(argument.type)
    return Tensors(value) if is_tensors else value


def in_order(op, sample):
    """The arguments up to the last one that `sample` has, with defaults in the gaps."""
    declared = getattr(torch.ops.opwheel, op).default._schema.arguments
    count = max(i + 1 for i, argument in enumerate(declared) if argument.name in sample)
    return [_marked(x, sample.get(x.name, x.default_value)) for x in declared[:count]]
