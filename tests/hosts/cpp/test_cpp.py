"""hosts/cpp, with each installed library that fits. Needs --host."""

import shutil
from pathlib import Path
from typing import Dict, List

import pytest
import torch

from opwheel._base.libtorch import imported_torch
from opwheel._library.catalog import installed_libraries
from opwheel._torch.loader import load_classes
from support import torchscript
from support.graph_model import GraphModel, graph_inputs
from support.old_calls import OLD_CALLS, save_old_call
from support.processes import output_of, run
from support.texts import SENTENCE, AllFour

LIBRARIES = {
    each.binding: each.path for each in installed_libraries() if each.fits(imported_torch())
}
# It starts like the real version, so that comparing prefixes would not do.
OTHER = "{}.{}0.0".format(*imported_torch().minor)
each_library = pytest.mark.parametrize("library", LIBRARIES.values(), ids=LIBRARIES)


@pytest.fixture
def host(request, tmp_path):
    """Runs a model, and gives the process and the tensors that it wrote."""
    program = request.config.getoption("--host") or pytest.fail("pass --host, as `make test` does")

    def run_host(library, model, inputs, *flags, **variables):
        files = [tmp_path / name for name in ("model.pt", "inputs.pt", "output.pt")]
        torchscript.save(torchscript.script(model), str(files[0]))
        torch.save(inputs, files[1])
        result = run(program, *flags, library, *files, **variables)
        return result, torch.load(files[2]) if result.returncode == 0 else None

    return run_host


def tensors_of(outcome):
    output_of(outcome[0])
    assert outcome[0].stderr == ""
    return outcome[1]


def error_of(outcome):
    assert outcome[0].returncode == 1, "an error must not be a crash"
    return outcome[0].stderr


@each_library
def test_matches_python_with_no_python_loaded(host, library, tmp_path):
    alone, inputs = shutil.copy(library, tmp_path), graph_inputs()
    outcome = host(alone, GraphModel(), inputs, LD_DEBUG="files", LD_DEBUG_OUTPUT=tmp_path / "ld")
    torch.testing.assert_close(tensors_of(outcome), list(GraphModel()(*inputs)))
    log = "".join(file.read_text() for file in tmp_path.glob("ld.*"))
    loaded = {Path(line.split()[-1]).name for line in log.splitlines() if "calling init:" in line}
    assert {library.name, "libtorch_cpu.so"} <= loaded
    assert not [name for name in loaded if "python" in name]


class Tokenizing(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.all_four, self.sentence = AllFour(), SENTENCE

    def forward(self, shift: torch.Tensor) -> List[torch.Tensor]:
        return [each + shift for each in self.all_four(self.sentence)]


@each_library
def test_torchtext_s_classes_need_a_pinned_library(host, library):
    load_classes()
    model, inputs = Tokenizing(), (torch.tensor(1),)
    outcome = host(library, model, inputs)
    if library == LIBRARIES["pinned"]:
        torch.testing.assert_close(tensors_of(outcome), model(*inputs))
    else:
        assert "torch.classes.torchtext" in error_of(outcome)


def test_pinned_library_gives_gradients(host):
    inputs = graph_inputs()
    actual = tensors_of(host(LIBRARIES["pinned"], GraphModel(), inputs, "--backward"))
    leaves = [each.requires_grad_() for each in inputs if each.is_floating_point()][:3]
    sum(each.sum() for each in GraphModel()(*inputs) if each.requires_grad).backward()
    assert all(leaf.grad.count_nonzero() > 0 for leaf in leaves)
    torch.testing.assert_close(actual[:3], [leaf.grad for leaf in leaves])


@each_library
def test_gradients_are_refused_rather_than_missing(host, library):
    result, _ = host(library, GraphModel(), graph_inputs(), "--backward")
    assert ("needs a pinned library" in result.stderr) == (library != LIBRARIES["pinned"])


@each_library
def test_bad_index_is_an_exception_with_its_text(host, library):
    inputs = graph_inputs()
    inputs[3][5] = 12345
    message = error_of(host(library, GraphModel(), inputs))
    assert "opwheel::spmm_sum: col holds 12345 at position 5" in message


class IntoOut(torch.nn.Module):
    def forward(self, operands: List[torch.Tensor]) -> Dict[str, torch.Tensor]:
        torch.ops.torch_scatter.segment_sum_csr(operands[0], operands[1], operands[2])
        return {"out": operands[2]}


@each_library
def test_out_is_written_and_checked(host, library):
    operands = [torch.ones(3), torch.tensor([0, 2, 3])]
    assert tensors_of(host(library, IntoOut(), ([*operands, torch.zeros(2)],)))[0].tolist() == [
        2,
        1,
    ]
    message = error_of(host(library, IntoOut(), ([*operands, torch.zeros(3)],)))
    assert "opwheel::segment_sum_csr: out must have shape [2], but has shape [3]" in message


class Assorted(torch.nn.Module):
    """Aliases that do more than pass their arguments on."""

    def forward(self, image, weight, offset, ptr, col, value):
        plain = torch.ops.torchvision.deform_conv2d(
            image, weight, offset, ptr, value[:2], 1, 1, 0, 0, 1, 1, 1, 1, False
        )
        pattern = torch.ops.torch_sparse.spspmm_sum(ptr, col, None, ptr, col, None, 2)
        values = torch.ops.torch_sparse.spspmm_sum(ptr, col, value, ptr, col, None, 2)[2]
        assert pattern[2] is None
        assert values is not None
        return plain, pattern[1], values, torch.ops.pyg.knn(value, value)


def assorted_inputs():
    convolution = torch.randn(1, 3, 4, 4), torch.randn(2, 3, 1, 1), torch.randn(1, 2, 4, 4)
    return *convolution, torch.tensor([0, 2, 3]), torch.tensor([0, 1, 1]), torch.randn(3)


@each_library
def test_defaults_choices_and_optional_results(host, library):
    inputs = assorted_inputs()
    torch.testing.assert_close(
        tensors_of(host(library, Assorted(), inputs)), list(Assorted()(*inputs))
    )


def test_pinned_library_gives_several_gradients_from_one_formula(host):
    inputs = assorted_inputs()
    actual = tensors_of(host(LIBRARIES["pinned"], Assorted(), inputs, "--backward"))
    leaves = [each.requires_grad_() for each in inputs if each.is_floating_point()]
    sum(each.sum() for each in Assorted()(*inputs) if each.requires_grad).backward()
    torch.testing.assert_close(actual, [leaf.grad for leaf in leaves])


class RandomStarts(torch.nn.Module):
    def forward(self, points: torch.Tensor, ptr: torch.Tensor) -> List[torch.Tensor]:
        starts: List[torch.Tensor] = []
        for seed in [1, 1, 2]:
            torch.manual_seed(seed)
            starts.append(torch.ops.pyg.fps(points, ptr, 0.001))
        return starts


@each_library
def test_random_aliases_follow_torch_s_generator(host, library):
    inputs = torch.rand(10_000, 3), torch.tensor([0, 10_000])
    starts = tensors_of(host(library, RandomStarts(), inputs))
    torch.testing.assert_close(starts, RandomStarts()(*inputs))
    assert starts[0].tolist() == starts[1].tolist() != starts[2].tolist()


class TwoDraws(torch.nn.Module):
    def forward(self, points: torch.Tensor, ptr: torch.Tensor):
        first, second = torch.ops.pyg.fps(points, ptr, 0.001), torch.ops.pyg.fps(points, ptr, 0.001)
        # TorchScript would never merge two calls whose results are returned as they are.
        return torch.stack([first, second])


@each_library
def test_two_equal_random_calls_are_two_draws(host, library):
    inputs = torch.rand(10_000, 3), torch.arange(11) * 1000
    ((first, second),) = tensors_of(host(library, TwoDraws(), inputs))
    assert first.tolist() != second.tolist()


@each_library
@pytest.mark.parametrize("name", OLD_CALLS)
def test_old_upstream_calls(host, library, name, tmp_path):
    model = torchscript.load(str(save_old_call(name, tmp_path / "old.pt")))
    _, inputs_for, expected = OLD_CALLS[name]
    inputs = inputs_for(5)
    torch.testing.assert_close(tensors_of(host(library, model, inputs)), [expected(*inputs)])


@each_library
@pytest.mark.parametrize(
    "aliases, message",
    [
        ("none", "Unknown builtin op: torch_sparse::ind2ptr"),
        ("torch_sparse,torch_scatter", "Unknown builtin op: torchvision::nms"),
        ("torch_vision", "OPWHEEL_ALIASES names 'torch_vision'"),
    ],
)
def test_variable_chooses_the_aliases(host, library, aliases, message):
    assert message in error_of(host(library, GraphModel(), graph_inputs(), OPWHEEL_ALIASES=aliases))


@each_library
def test_version_guard(host, library, tmp_path):
    """A libtorch that reports another minor, by way of a preloaded GetBuildOptions."""
    source, preload = tmp_path / "other.cpp", tmp_path / "other.so"
    source.write_text(
        "#include <map>\n#include <string>\nnamespace caffe2 {\n"
        "const std::map<std::string, std::string>& GetBuildOptions() {\n"
        f'  static std::map<std::string, std::string> options{{{{"TORCH_VERSION", "{OTHER}"}}}};\n'
        "  return options;\n}}\n"
    )
    output_of(run("c++", "-shared", "-fPIC", source, "-o", preload))
    outcome = host(library, GraphModel(), graph_inputs(), LD_PRELOAD=preload)
    if library == LIBRARIES["pinned"]:
        assert f"but the loaded libtorch is {OTHER}" in error_of(outcome)
    else:
        assert len(tensors_of(outcome)) == 5
