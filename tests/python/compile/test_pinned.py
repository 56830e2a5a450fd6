"""Compiling is not promised with a pinned library, but it must be right or else raise."""

import pytest
import torch

from opwheel._torch.loader import load_ops
from support.upstream_calls import CASE_OF, twin_of

from .compare import SIZES, outcome
from .test_aliases import PARTLY_DIFFERENTIABLE, all_calls_of

# Here the upstream names are C++, which sees the fake tensors. One name for each op will do.
NAMES = {twin_of(name): name for name in CASE_OF}.values()


def sizes_served(function, arguments_of, gradients):
    """How many gave eager's results before a refusal. The first is static, the second dynamic."""
    torch.compiler.reset()
    compiled = torch.compile(function, backend="aot_eager", fullgraph=True)
    for served, size in enumerate(SIZES[:2]):
        arguments = arguments_of(size)
        expected = outcome(function, arguments, gradients)
        try:
            actual = outcome(compiled, arguments, gradients)
        except torch._dynamo.exc.TorchDynamoException:
            return served
        torch.testing.assert_close(actual, expected)
    return 2


@pytest.mark.parametrize("name", NAMES)
def test_right_or_refused(name):
    assert load_ops().choice.library.binding == "pinned", "set OPWHEEL_LIBRARY"
    function, calls_of = all_calls_of(name)
    # Each call on its own, so that one refusal does not hide the others.
    compiled = [
        sizes_served(function, lambda n, i=i: [calls_of(n)[i]], name not in PARTLY_DIFFERENTIABLE)
        for i in range(len(calls_of(SIZES[0])))
    ]
    # The gradient of the first, and the counts that the second gives, always depend on values.
    assert any(compiled) or name in ("torch_sparse::spspmm_sum", "pyg::neighbor_sample")
