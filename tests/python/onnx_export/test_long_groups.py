"""The forms of the ops on groups keep the digits and the range that the kernels do."""

import pytest
import torch

from contract.case import ints
from contract.hard_groups import LONG, extreme_groups, tenths, zeros
from opwheel import ops
from support.exporting import assert_exports, each_exporter, export

INF = float("inf")


def reductions(src, index, indptr):
    members = torch.arange(src.size(0))
    return (
        *[ops.scatter(src, index, 0, reduce=how) for how in ("sum", "mean", "mul")],
        ops.segment_mean_csr(src, indptr),
        ops.spmm(indptr, members, None, src, "mean"),
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int64])
def test_long_and_extreme_groups(dtype):
    groups = [each for how in ("mean", "mul") for each, _ in extreme_groups(how)] + [tenths(LONG)]
    inputs = [(x[:, None], zeros(len(x)), ints(0, len(x))) for x in groups if x.dtype == dtype]
    exported = export(reductions, inputs[0], dynamo=False)
    for each in inputs:
        torch.testing.assert_close(
            exported(*each), reductions(*each), rtol=1e-5 * dtype.is_floating_point, atol=0
        )


@each_exporter
def test_statistics_of_awkward_groups(dynamo):
    def model(src, index):
        return (
            ops.scatter_softmax(src, index * 10**15),
            ops.scatter_log_softmax(src, index * 10**15, dim_size=10**16),
            ops.scatter_logsumexp(src, index),
            ops.scatter_std(src, index),
        )

    odd = (
        torch.tensor([-INF, -INF, 1e20, -1e20, INF, 1, float("nan"), 1]),
        ints(0, 0, 2, 2, 3, 3, 4, 4),
    )
    long = torch.arange(LONG) % 2 * 0.3, zeros(LONG)
    assert_exports(model, (torch.randn(3), ints(1, 0, 1)), [odd, long], dynamo)
