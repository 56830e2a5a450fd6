"""Whole models under inductor, autocast and torch.export."""

import pytest
import torch

from opwheel import ops
from support.growing_inputs import columns, index, pointers, rows

from .compare import SIZES, assert_compiles_once, outcome
from .models import DetectionHead, Gnn, PointNet, exported

each_model = pytest.mark.parametrize("kind", [Gnn, DetectionHead, PointNet])


@each_model
def test_inductor(kind):
    assert_compiles_once(kind(), kind.inputs, "inductor")


@each_model
def test_with_graph_breaks(kind):
    """Without fullgraph, an op whose size depends on values runs eagerly between two graphs."""
    model, inputs = kind(), kind.inputs(23)
    compiled = torch.compile(model, backend="aot_eager")
    torch.testing.assert_close(outcome(compiled, inputs), outcome(model, inputs))


def test_kernels_that_run_eagerly_are_not_traced():
    """This reaches those of an upstream name, of autocast and of a gradient."""
    x, index, graphs = torch.ones(3, requires_grad=True), torch.tensor([0, 1, 1]), []

    @torch.compiler.disable(recursive=False)
    def skipped():
        result = torch.ops.pyg.scatter_mul(x, index, 0, torch.full([2], 2.0).bfloat16())
        return torch.autograd.grad(result.sum(), x)[0]

    compiled = torch.compile(lambda: skipped(), backend=lambda g, _: graphs.append(g) or g)
    with torch.autocast("cpu"):
        assert compiled().tolist() == [2, 2, 2]
    assert graphs == []


@each_model
def test_inference_mode(kind):
    model = kind()
    with torch.inference_mode():
        assert_compiles_once(model, kind.inputs, gradients=False)


@each_model
def test_autocast(kind):
    class Mixed(kind):
        def forward(self, *inputs):
            with torch.autocast("cpu", dtype=torch.bfloat16):
                return super().forward(*inputs)

    assert_compiles_once(Mixed(), kind.inputs)


@each_model
def test_exported_saved_and_loaded(kind, tmp_path):
    model = kind()
    program = exported(model)
    for form in program, program.run_decompositions():
        torch.export.save(form, tmp_path / "model.pt2")
        loaded = torch.export.load(tmp_path / "model.pt2").module()
        for n in SIZES:
            inputs = kind.inputs(n)
            torch.testing.assert_close(loaded(*inputs), model(*inputs))


def draws(points, rowptr, row, col):
    return (
        ops.fps(points),
        ops.graclus_cluster(row, col, col),
        ops.random_walk(row, col, row, 5),
        torch.ops.pyg.fps(points, rowptr[[0, -1]] // 2),
        torch.ops.torch_cluster.graclus(rowptr, col, None),
        torch.ops.torch_cluster.random_walk(rowptr, col, row, 5, 1.0, 1.0)[0],
    )


def test_random_calls_are_neither_merged_nor_frozen():
    # With a gradient to find, inductor looks for equal calls to merge.
    twice = torch.compile(
        lambda x, *graph: (draws(x, *graph), draws(x, *graph), x.sin()), fullgraph=True
    )
    n = 2000
    inputs = rows(n).requires_grad_(), pointers(n), index(n), columns(n)
    torch.manual_seed(1)
    first, second, _ = twice(*inputs)
    for one, other, later in zip(first, second, twice(*inputs)[0]):
        assert not torch.equal(one, other)
        assert not torch.equal(one, later)
    torch.manual_seed(1)
    torch.testing.assert_close(twice(*inputs)[:2], (first, second))
