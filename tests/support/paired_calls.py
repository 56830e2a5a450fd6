"""Two calls of one function, as one model and its two sets of inputs."""

import torch

from contract.case import as_tuple


def leaves_of(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        return [leaf for each in value for leaf in leaves_of(each)]
    return [value]


def with_leaves(value, leaves):
    if isinstance(value, dict):
        return {key: with_leaves(each, leaves) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return type(value)(with_leaves(each, leaves) for each in value)
    return next(leaves)


def as_model(function, example, other, flatten=as_tuple):
    """Each int in which the two calls differ is passed as the size of a tensor, as models do.

    Gives the model, and a function from 0 or 1 to that call's inputs.
    """
    pairs = list(zip(leaves_of(example), leaves_of(other)))
    inputs = {
        i: torch.is_tensor(a) for i, (a, b) in enumerate(pairs) if torch.is_tensor(a) or a != b
    }

    def tensors(side):
        given = [pairs[i][side] for i in inputs]
        return tuple(x.clone() if torch.is_tensor(x) else torch.empty(x, 0) for x in given)

    def model(*given):
        leaves = [first for first, _ in pairs]
        for (i, is_tensor), tensor in zip(inputs.items(), given):
            leaves[i] = tensor if is_tensor else tensor.size(0)
        return flatten(function(with_leaves(example, iter(leaves))))

    return model, tensors


def kind_of(call):
    def kind(leaf):
        if torch.is_tensor(leaf):
            return leaf.dtype
        return int if type(leaf) is int and leaf >= 0 else leaf

    return str([*(call if isinstance(call, dict) else ()), *map(kind, leaves_of(call))])


def alike_pairs(calls, kind_of=kind_of):
    """The first and last of those that differ only in tensors and sizes."""
    kinds = {}
    for call in calls:
        kinds.setdefault(kind_of(call), []).append(call)
    return [(alike[0], alike[-1]) for alike in kinds.values()]
