"""torch.compile and torch.export on the upstream names."""

import pytest

from opwheel._torch.table import find_op
from support.upstream_calls import CASE_OF, upstream_arguments

from .compare import assert_compiles_once, assert_exports


def all_calls_of(name):
    """A function that makes them, and its arguments for a size."""
    op = find_op(name)
    return (
        lambda *calls: [op(*call) for call in calls],
        lambda n: tuple(
            filter(None, (upstream_arguments(name, x) for x in CASE_OF[name].growing(n)))
        ),
    )


@pytest.mark.parametrize("name", CASE_OF)
@pytest.mark.parametrize("check", [assert_compiles_once, assert_exports])
def test_alias(name, check):
    check(*all_calls_of(name))
