"""Nests the ways to differentiate, and checks each nesting against plain backward passes.

A function of tensors becomes one of two numbers. Each step then adds a last dimension of two to its
result, so every nesting of one order must give the same tensor.
"""

import contextlib
import functools
import itertools
import warnings

import torch
from torch.autograd import forward_ad

POINT = torch.tensor([0.0, 0.0], dtype=torch.float64)
BASIS = torch.eye(2, dtype=torch.float64)


def _each_element(result, gradient_of):
    rows = [gradient_of(i) for i in range(result.numel())]
    return torch.stack(rows).view(*result.shape, 2)


def by_backward(f):
    def derivative(point):
        point = point if point.requires_grad else point.clone().requires_grad_()
        result = f(point)
        flat = result.flatten()
        return _each_element(
            result, lambda i: torch.autograd.grad(flat[i], point, create_graph=True)[0]
        )

    return derivative


def by_forward_ad(f):
    def along(point, direction):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(f(forward_ad.make_dual(point, direction))).tangent

    return lambda point: torch.stack([along(point, each) for each in BASIS], -1)


def by_grad(f):
    def derivative(point):
        return _each_element(
            f(point), lambda i: torch.func.grad(lambda x: f(x).flatten()[i])(point)
        )

    return derivative


def by_vjp(f):
    def derivative(point):
        result, pull_back = torch.func.vjp(f, point)
        rows = torch.eye(result.numel(), dtype=result.dtype)
        return _each_element(result, lambda i: pull_back(rows[i].view(result.shape))[0])

    return derivative


def by_jvp(f):
    return lambda point: torch.stack([torch.func.jvp(f, (point,), (x,))[1] for x in BASIS], -1)


def in_vmap(f):
    """The value stays, but it is one sample of two."""
    return lambda point: torch.vmap(f)(torch.stack([point + 0.01, point]))[1]


# Each with the order that it adds.
STEPS = dict(
    backward=(by_backward, 1),
    forward_ad=(by_forward_ad, 1),
    grad=(by_grad, 1),
    vjp=(by_vjp, 1),
    jvp=(by_jvp, 1),
    jacrev=(lambda f: torch.func.jacrev(f), 1),
    jacfwd=(lambda f: torch.func.jacfwd(f), 1),
    hessian=(lambda f: torch.func.hessian(f), 2),
    vmap=(in_vmap, 0),
)

# The outermost step stands first.
_OF_FUNC = "grad", "vjp", "jvp", "jacrev", "jacfwd"
EVERY_NESTING = [
    *((step,) for step in STEPS),
    *itertools.product((*_OF_FUNC, "vmap"), repeat=2),
    *(("backward", step) for step in STEPS),
    *(("forward_ad", step) for step in ("backward", "grad", "jacrev", "vmap")),
    *((outer, "vmap", inner) for outer in ("grad", "jvp") for inner in ("grad", "jvp")),
    ("vmap", "hessian"),
    ("hessian", "vmap"),
    *itertools.product(("jacrev", "jacfwd"), repeat=3),
    ("backward", "backward", "backward"),
    ("hessian", "hessian"),
]
# Between them, these take both modes and vmap through each of the others.
FEW_NESTINGS = [("jacrev", "jacfwd"), ("jacfwd", "jacrev"), ("backward", "vmap")]


def along_curves(functions, tensors):
    """Each of `functions` of `tensors`, as a number that depends on a point.

    Both ends are bent, so that even a linear op has tangents and gradients that depend on it.
    """
    moves = [torch.randn(*each.shape, 2, dtype=torch.float64) / 4 for each in tensors]
    weights = {}

    def curved(function, point):
        results = function(
            *(x + ((move * point).sum(-1).exp() - 1) for x, move in zip(tensors, moves))
        )
        total = point.sum().exp()
        for i, result in enumerate(results):
            if i not in weights:
                weights[i] = torch.randn(result.shape, dtype=torch.float64)
            total = total + (result.sin() * weights[i]).sum()
        return total

    return [functools.partial(curved, each) for each in functions]


@contextlib.contextmanager
def without_loops():
    """torch's own loop for an op that has no rule raises, and so does any warning about it."""
    torch._C._functorch._set_vmap_fallback_enabled(False)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", ".*batching rule")
            yield
    finally:
        torch._C._functorch._set_vmap_fallback_enabled(True)


def check_nestings(function, reference, tensors, nestings):
    """Both take `tensors`, of float64, and give a sequence of them."""
    ours, plain = along_curves([function, reference], tensors)

    @functools.cache
    def expected(order):
        return functools.reduce(lambda f, _: by_backward(f), range(order), plain)(POINT).detach()

    expected(0)  # draws the weights outside any transform
    for nesting in nestings:
        steps, orders = zip(*(STEPS[name] for name in reversed(nesting)))
        with without_loops():
            actual = functools.reduce(lambda f, step: step(f), steps, ours)(POINT)
        exact = expected(sum(orders))
        tolerance = 1e-9 * float(exact.abs().max())
        assert (actual - exact).abs().max() <= tolerance, (
            f"{' of '.join(nesting)}: {actual}, {exact}"
        )
