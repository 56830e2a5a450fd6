"""AOTInductor's .pt2 files in hosts/cpp. Needs --host."""

import functools
from pathlib import Path

import pytest
import torch
from torch.utils._pytree import tree_leaves

import opwheel
from contract.all_cases import CASES
from contract.case import as_tuple, tensors_in, with_tensors
from support.calling import Calling
from support.processes import failure_of, output_of, run, run_opwheel, run_python

from .models import DetectionHead, Gnn, exported
from .test_fakes import kinds_of_call, op_of


def compiled(program, path, **settings):
    settings["aot_inductor.check_lowerbound"] = False
    return torch._inductor.aoti_compile_and_package(
        program, package_path=str(path), inductor_configs=settings
    )


@pytest.fixture(scope="module")
def package_of(tmp_path_factory):
    @functools.cache
    def package(kind):
        model = kind().requires_grad_(False)
        return model, compiled(exported(model), tmp_path_factory.mktemp("package") / "model.pt2")

    return package


@pytest.fixture
def host(host_program, tmp_path):
    def run_host(package, inputs, *flags, **variables):
        files = tmp_path / "inputs.pt", tmp_path / "output.pt"
        torch.save(inputs, files[0])
        return run(host_program, *flags, opwheel.library_path(), package, *files, **variables)

    return run_host


@pytest.mark.parametrize("kind", [Gnn, DetectionHead])
def test_matches_eager_with_no_python_loaded(host, package_of, kind, tmp_path):
    model, package = package_of(kind)
    for n in [0] * (kind is DetectionHead) + [1, 9, 700]:
        inputs = kind.inputs(n)
        output_of(host(package, inputs, LD_DEBUG="files", LD_DEBUG_OUTPUT=tmp_path / "ld"))
        torch.testing.assert_close(torch.load(tmp_path / "output.pt"), model(*inputs))
    log = "".join(file.read_text() for file in tmp_path.glob("ld.*"))
    loaded = {Path(line.split()[-1]).name for line in log.splitlines() if "calling init:" in line}
    assert {opwheel.library_path().name, "libtorch_cpu.so"} <= loaded
    assert not [name for name in loaded if "python" in name]


def test_load_model_runs_it_and_has_it_check_its_inputs(package_of, tmp_path):
    (model, package), inputs = package_of(Gnn), Gnn.inputs(9)
    torch.save((inputs, model(*inputs)), tmp_path / "values.pt")
    code = f"""
        import opwheel, torch
        (x, *rest), expected = torch.load({str(tmp_path / "values.pt")!r})
        model = opwheel.load_model({package!r})
        torch.testing.assert_close(model(x, *rest), expected)
        print("matches", flush=True)
        model(x.T.contiguous().T, *rest)
    """
    result = run_python(code, AOTI_RUNTIME_CHECK_INPUTS=None)
    assert (result.returncode, result.stdout) == (1, "matches\n")
    assert "unmatched stride" in result.stderr


def test_bad_index_is_an_error_with_its_text(host, package_of):
    inputs = Gnn.inputs(30)
    inputs[2][5] = 12345
    message = failure_of(host(package_of(Gnn)[1], inputs))
    assert "opwheel::spmm_mean: col holds 12345 at position 5" in message


def test_bad_index_in_inductor_s_own_threads_is_an_error_too(host, tmp_path):
    x, index = torch.randn(5000, 64), torch.arange(5000)
    program = torch.export.export(Calling(lambda x, index: x[index].sin()), (x, index))
    package = compiled(program, tmp_path / "model.pt2", **{"cpp.threads": 2})
    assert "index out of bounds" in failure_of(host(package, (x, index + 10**7)))


@pytest.mark.parametrize(
    "spoil, message",
    [
        (lambda x, *rest: (x.double(), *rest), "unmatched dtype"),
        (lambda x, *rest: (x[:, :2].clone(), *rest), "unmatched dim value"),
        (lambda x, *rest: (x.T.contiguous().T, *rest), "unmatched stride"),
        (lambda x, *rest: rest, "but got 3"),
    ],
    ids=["dtype", "size", "strides", "count"],
)
def test_inputs_that_do_not_fit_are_refused(host, package_of, spoil, message):
    assert message in failure_of(host(package_of(Gnn)[1], spoil(*Gnn.inputs(30))))


def test_backward_is_refused(host, package_of):
    result = host(package_of(Gnn)[1], Gnn.inputs(30), "--backward")
    assert "a .pt2 file has no gradients" in failure_of(result)


def test_a_program_that_is_not_compiled_is_refused(host, tmp_path):
    torch.export.save(exported(Gnn()), tmp_path / "plain.pt2")
    assert "aoti_compile_and_package" in failure_of(host(tmp_path / "plain.pt2", Gnn.inputs(30)))


def test_inspect_lists_the_ops(package_of):
    listed = output_of(run_opwheel("inspect", package_of(DetectionHead)[1])).splitlines()[:-2]
    assert listed == [f"ok       opwheel::{op}" for op in ("deform_conv2d", "nms", "roi_align")]


@pytest.mark.completeness
def test_every_op_can_be_called_from_a_package(host, tmp_path):
    # AOTInductor takes no list of numbers as a result, nor one of tensors that values size.
    left_out = "neighbor_sample", "hetero_neighbor_sample", "hgt_sample"
    cases = [case for case in CASES if case.op not in left_out]
    calls = [(op_of(case), sample) for case in cases for sample in kinds_of_call(case)]
    inputs = tuple([x.clone() for x in tensors_in(sample)] for _, sample in calls)

    def call_all(*given):
        for (op, sample), tensors in zip(calls, given):
            yield as_tuple(op(**with_tensors(sample, tensors)))

    model = Calling(lambda *given: list(call_all(*given)))
    output_of(host(compiled(torch.export.export(model, inputs), tmp_path / "all.pt2"), inputs))
    expected = tree_leaves(model(*inputs))
    torch.testing.assert_close(torch.load(tmp_path / "output.pt"), expected, rtol=0, atol=0)
