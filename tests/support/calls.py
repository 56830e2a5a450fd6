"""The contract's samples, for callers that have no keyword arguments."""

import torch


def first_dtype(case):
    return torch.float32 if torch.float32 in case.dtypes else case.dtypes[0]


def in_order(op, sample):
    """The arguments up to the last one that `sample` has, with defaults in the gaps."""
    declared = getattr(torch.ops.opwheel, op).default._schema.arguments
    count = max(i + 1 for i, argument in enumerate(declared) if argument.name in sample)
    return [sample.get(argument.name, argument.default_value) for argument in declared[:count]]
