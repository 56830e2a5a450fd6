"""Runs calls on the real upstream packages: oracle.py CALLS RESULTS PACKAGE...

It never imports opwheel.
"""

import importlib
import inspect
import sys

import torch


def sparse_matmul(rowptr, col, value, dense, reduce):
    import torch_sparse

    sizes = len(rowptr) - 1, dense.size(-2)
    matrix = torch_sparse.SparseTensor(None, rowptr, col, value, sizes, is_sorted=True)
    return matrix.matmul(dense, reduce)


def sparse_product(rowptr_a, col_a, value_a, rowptr_b, col_b, value_b, columns):
    import torch_sparse

    a, b = (
        torch_sparse.SparseTensor(
            None, rowptr, col, value, (len(rowptr) - 1, width), is_sorted=True
        )
        for rowptr, col, value, width in [
            (rowptr_a, col_a, value_a, len(rowptr_b) - 1),
            (rowptr_b, col_b, value_b, columns),
        ]
    )
    return (a @ b).csr()


def sorted_pairs(name, *arguments):
    pairs = resolve(name)(*arguments)
    return pairs[:, (pairs[0] * 2**20 + pairs[1]).argsort()]


def step_frequencies(name, row, col, start, p, q):
    """How often each path of two steps is taken."""
    walks = resolve(name)(row, col, start.repeat(40_000), 2, p, q)
    return (walks[:, 1] * 10 + walks[:, 2]).bincount(minlength=100) / len(walks)


def layer_state(name, settings, *inputs):
    layer = resolve(name)(*settings).double()
    return dict(layer.state_dict()), layer(*inputs)


def resolve(name):
    if "::" in name:
        namespace, op = name.split("::")
        return getattr(getattr(torch.ops, namespace), op)
    module, _, function = name.rpartition(".")
    return getattr(importlib.import_module(module), function) if module else globals()[name]


def parameters(name):
    signature = inspect.signature(resolve(name))
    return [(each.name, repr(each.default)) for each in signature.parameters.values()]


def schema_types(name):
    schema = resolve(name).default._schema
    return [[str(each.type) for each in part] for part in (schema.arguments, schema.returns)]


def evaluate(function, arguments):
    """The result, and a gradient for each argument that asks for one."""
    arguments = [
        each.detach().clone().requires_grad_(each.requires_grad) if torch.is_tensor(each) else each
        for each in arguments
    ]
    result = function(*arguments)
    leaves = [each for each in arguments if torch.is_tensor(each) and each.requires_grad]
    if not leaves:
        return result, ()
    first = result[0] if isinstance(result, tuple) else result
    grad = torch.arange(first.numel()).double().cos().view(first.shape).to(first.dtype)
    return result, torch.autograd.grad(first, leaves, grad)


if __name__ == "__main__":
    for package in sys.argv[3:]:
        importlib.import_module(package)
    calls = torch.load(sys.argv[1])
    torch.save([evaluate(resolve(name), arguments) for name, arguments in calls], sys.argv[2])
