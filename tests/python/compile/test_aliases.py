"""torch.compile and torch.export on the upstream names."""

import pytest
import torch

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


# Each has a floating result without a derivative. Beside it stands one that has, if any.
PARTLY_DIFFERENTIABLE = {
    "torchaudio::_lfilter_core_loop": None,
    "torchaudio::_overdrive_core_loop": 2,
    "torchaudio::rnnt_loss": 0,
    "torchaudio::rnnt_loss_forward": 0,
}


@pytest.mark.parametrize("name", CASE_OF)
def test_alias_compiles_once(name):
    assert_compiles_once(*all_calls_of(name), gradients=name not in PARTLY_DIFFERENTIABLE)


@pytest.mark.parametrize("name", [x for x, own in PARTLY_DIFFERENTIABLE.items() if own is not None])
def test_the_gradient_of_one_result(name):
    function, arguments_of = all_calls_of(name)

    def one_result(call):
        constants = [each.detach().clone() if torch.is_tensor(each) else each for each in call[2:]]
        return function([*call[:2], *constants])[0][PARTLY_DIFFERENTIABLE[name]]

    assert_compiles_once(one_result, arguments_of)


@pytest.mark.parametrize("name", CASE_OF)
def test_alias_exports(name):
    assert_exports(*all_calls_of(name))
