"""Holds a compiled function to eager's values, gradients and writes."""

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from support.calling import Calling

# The first has no two sizes that happen to be equal, which torch would take to be always so.
SIZES = (23, 37, 14)


def floats_among(values):
    return [x for x in tree_leaves(values) if torch.is_tensor(x) and x.is_floating_point()]


def outcome(function, arguments, gradients=True):
    """The results, the arguments afterwards, and the gradients of the floating ones."""
    leaves = tree_map_only(torch.Tensor, lambda x: x.detach().clone(), arguments)
    wanted = [each.requires_grad_() for each in floats_among(leaves) if gradients]
    # Leaves may not be written to.
    given = tree_map_only(torch.Tensor, torch.clone, leaves)
    torch.manual_seed(1)
    results = function(*given)
    if isinstance(function, torch.nn.Module):
        wanted += function.parameters()
    outputs = [each for each in floats_among(results) if each.requires_grad]
    torch.manual_seed(2)
    weights = [torch.randn(each.shape).to(each.dtype) for each in outputs]
    found = outputs and torch.autograd.grad(outputs, wanted, weights, materialize_grads=True)
    return results, [x for x in tree_leaves(given) if torch.is_tensor(x)], found


def assert_compiles_once(function, arguments_of, backend="aot_eager", gradients=True):
    compiled = torch.compile(function, backend=backend, fullgraph=True, dynamic=True)
    for size in SIZES:
        arguments = arguments_of(size)
        expected = outcome(function, arguments, gradients)
        with torch.compiler.set_stance("default" if size == SIZES[0] else "fail_on_recompile"):
            torch.testing.assert_close(outcome(compiled, arguments, gradients), expected)


def assert_exports(function, arguments_of):
    """Unlike torch.compile, torch.export runs the Python itself, with symbols for sizes."""
    varied = torch.export.AdditionalInputs()
    for size in SIZES:
        varied.add(arguments_of(size))
    program = torch.export.export(Calling(function), arguments_of(SIZES[0]), dynamic_shapes=varied)
    arguments = arguments_of(SIZES[1])
    expected = outcome(function, arguments, gradients=False)
    torch.testing.assert_close(outcome(program.module(), arguments, gradients=False), expected)
