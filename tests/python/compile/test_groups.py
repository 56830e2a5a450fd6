"""The ops on groups, under checkpoints and with `out=`."""

from functools import partial

import pytest
import torch
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts

from opwheel import ops
from support.calling import Calling

INDEX = torch.tensor([2, 0, 2, 0])


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp", "std"])
@pytest.mark.parametrize("src_learns", [True, False])
def test_selective_checkpoint_may_save_every_result(name, src_learns):
    def model(src, scale):
        return (getattr(ops, f"scatter_{name}")(src, INDEX, 0) * scale).square()

    src, scale = torch.randn(4, 3, requires_grad=src_learns), torch.randn(3, requires_grad=True)
    contexts = partial(create_selective_checkpoint_contexts, lambda *_, **__: True)
    saved = checkpoint(model, src, scale, use_reentrant=False, context_fn=contexts)
    leaves = [src, scale] if src_learns else [scale]
    gradients = [torch.autograd.grad(each.sum(), leaves) for each in (saved, model(src, scale))]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("module", [ops, torch.ops.torch_scatter], ids=["ops", "alias"])
@pytest.mark.parametrize("backend", ["export", "aot_eager", "inductor"])
def test_an_out_that_overlaps_itself_is_refused(module, backend):
    def model(src, index, out):
        return module.scatter_sum(src, index, 0, out, None) + 1

    src, storage = torch.ones(4, 3), torch.zeros(16)
    if backend == "export":
        program = torch.export.export(Calling(model), (src, INDEX, torch.zeros(3, 3)))
        compiled = program.run_decompositions().module()
    else:
        compiled = torch.compile(model, backend=backend, fullgraph=True)
    assert compiled(src, INDEX, torch.zeros(3, 3).T)[:, 0].tolist() == [3, 1, 3]
    with pytest.raises(RuntimeError, match="elements may overlap"):
        compiled(src, INDEX, storage.as_strided((3, 3), (2, 1)))
    assert not storage.any()
