"""torch.func and forward mode within a compiled function."""

import pytest
import torch

from opwheel import ops
from support.processes import output_of, run_python

INDEX = torch.tensor([2, 0, 2, 0])


def energy(src):
    weighted = ops.scatter_softmax(src, INDEX, 0, 3) * src
    product = ops.spmm(torch.tensor([0, 1, 4]), INDEX, src, weighted[:, None], "max")
    return ops.scatter_mean(weighted, INDEX, 0, None, 3).pow(3).sum() + product.pow(2).sum()


@pytest.mark.parametrize("name", ["grad", "jacfwd", "hessian"])
def test_a_transform_compiles(name):
    derivative, src = getattr(torch.func, name)(energy), torch.randn(4).double()
    compiled = torch.compile(derivative, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(compiled(src), derivative(src))


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_a_graph_that_enters_forward_mode_itself_keeps_the_tangent(backend):
    """In a new process, which has seen no tangent before."""
    code = f"""
        import torch
        from torch.autograd import forward_ad
        from opwheel import ops

        @torch.compile(backend="{backend}", fullgraph=True)
        def tangent(src, index):
            with forward_ad.dual_level():
                dual = forward_ad.make_dual(src, src * 2)
                return forward_ad.unpack_dual(dual + ops.scatter_sum(dual, index, 0, None, 2))[1]

        print(tangent(torch.tensor([1.0, 3]), torch.tensor([0, 0])).tolist())
    """
    assert output_of(run_python(code)).strip() == "[10.0, 6.0]"
