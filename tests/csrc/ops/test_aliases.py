"""Each upstream name equals its twin."""

import io

import pytest
import torch

from contract.case import as_tuple, map_tensors, tensors_in
from opwheel._torch.loader import load_ops
from opwheel._torch.seed import new_seed
from opwheel._torch.table import find_op
from support import torchscript
from support.graph_model import GraphModel, graph_inputs
from support.old_calls import OLD_CALLS
from support.upstream_calls import CASE_OF, upstream_arguments

VERSION_OPS = [
    "pyg::cuda_version",
    "torch_cluster::cuda_version",
    "torch_scatter::cuda_version",
    "torch_sparse::cuda_version",
    "torch_spline_conv::cuda_version",
    "torchvision::_cuda_version",
]
ONLY_THE_FIRST_RESULT = "pyg::random_walk", "torch_sparse::random_walk"


@pytest.mark.completeness
def test_every_alias_is_covered():
    names = {alias["name"] for alias in load_ops().table["aliases"]}
    assert names == {*CASE_OF, *VERSION_OPS, *OLD_CALLS}


@pytest.mark.parametrize("name", VERSION_OPS)
def test_cuda_version(name, pytestconfig):
    version = find_op(name)()
    if pytestconfig.option.device == "cuda":
        assert version // 1000 == int(torch.version.cuda.split(".")[0])
    else:
        assert version == (0 if pytestconfig.option.device else -1)


@pytest.mark.parametrize("name", CASE_OF)
def test_alias_equals_its_twin(name):
    case = CASE_OF[name]
    samples = [each for each in case.samples(case.dtypes[0]) if upstream_arguments(name, each)]
    assert len(samples) >= 2
    if case.op == "fps":
        samples += [dict(each, seed=None) for each in samples]
    for sample in samples:
        given = {key: sample[key] for key in case.differentiable if sample.get(key) is not None}
        leaves = [each.requires_grad_() for each in tensors_in(given)]
        copies = map_tensors(torch.clone, given)
        state = torch.get_rng_state()
        seed = {case.seed: new_seed()} if case.seed in sample else {}
        expected = find_op(f"opwheel::{case.op}")(**{**sample, **seed})
        if name in ONLY_THE_FIRST_RESULT:
            expected = expected[0]
        torch.set_rng_state(state)
        actual = find_op(name)(*upstream_arguments(name, {**sample, **copies}))
        torch.testing.assert_close(as_tuple(actual), as_tuple(expected), rtol=0, atol=0)

        if leaves:
            results = [as_tuple(each)[case.result] for each in (actual, expected)]
            grad = torch.randn_like(results[0])
            ours, twins = (torch.autograd.grad(result, leaves, grad) for result in results)
            torch.testing.assert_close(ours, twins, rtol=0, atol=0)


@pytest.mark.parametrize("name", CASE_OF)
def test_alias_reports_bad_input(name):
    case = CASE_OF[name]
    good = next(iter(case.samples(torch.float32)))
    changes, pattern = next(iter(case.bad()))
    with pytest.raises(RuntimeError, match=pattern):
        find_op(name)(*upstream_arguments(name, {**good, **changes}))


def test_defaults_of_the_pyg_names():
    pyg, src, index = torch.ops.pyg, torch.tensor([[1.0, 2, 4]]), torch.tensor([0, 0, 1])
    assert pyg.scatter_sum(src, index).tolist() == [[3, 4]]
    assert pyg.scatter_max(src, index, dim_size=3)[1].tolist() == [[1, 2, 3]]
    assert pyg.segment_mean_coo(src[0], index).tolist() == [1.5, 4]
    assert pyg.knn(src.T, src.T + 0.75).tolist() == [[0, 1, 2], [1, 1, 2]]
    assert pyg.radius(src.T, src.T + 0.75).tolist() == [[0, 0, 1, 2], [0, 1, 1, 2]]
    assert pyg.nearest(src.T, src.T[1:]).tolist() == [0, 0, 1]
    assert len(pyg.fps(src.T, torch.tensor([0, 3]))) == 2
    cycle = torch.arange(3), torch.tensor([1, 0])
    assert pyg.random_walk(*cycle, index[1:], 2, 1, 1).tolist() == [[0, 1, 0], [1, 0, 1]]
    assert pyg.spline_basis(src / 8, index + 2, index)[0].shape == (1, 8)


def test_radius_with_seven_arguments():
    points = torch.tensor([0.0, 5])
    assert torch.ops.torch_cluster.radius(points, points, None, None, 1.0, 4, 1).tolist() == [
        [0, 1],
        [0, 1],
    ]


@pytest.mark.parametrize("method", ["script", "trace"])
@pytest.mark.filterwarnings("ignore::torch.jit._trace.TracerWarning")
def test_saved_model_names_upstream_ops_and_runs(method):
    model, file = GraphModel(), io.BytesIO()
    compiled = (
        torchscript.script(model)
        if method == "script"
        else torchscript.trace(model, graph_inputs())
    )
    torchscript.save(compiled, file)
    loaded = torchscript.load(io.BytesIO(file.getvalue()))
    assert "torch_sparse::spmm_sum" in str(loaded.graph)
    assert "opwheel::" not in str(loaded.graph)
    for mode in torch.enable_grad, torch.no_grad, torch.inference_mode:
        with mode():
            inputs = graph_inputs()
            torch.testing.assert_close(loaded(*inputs), model(*inputs))
