"""A process without Python."""

import torch

import opwheel
from support import torchscript
from support.graph_model import GraphModel, graph_inputs
from support.paths import ROOT
from support.processes import output_of, run


def test_the_cpp_host_runs_a_model_on_the_gpu(tmp_path):
    libtorch = f"-DOPWHEEL_LIBTORCH={torch.__path__[0]}"
    output_of(run("cmake", "-G", "Ninja", "-S", ROOT / "hosts/cpp", "-B", tmp_path, libtorch))
    output_of(run("cmake", "--build", tmp_path))
    files = model, given, written = [tmp_path / f"{x}.pt" for x in ("model", "inputs", "output")]
    inputs = graph_inputs()
    torchscript.save(torchscript.script(GraphModel()), str(model))
    torch.save(tuple(each.cuda() for each in inputs), given)

    output_of(run(tmp_path / "run_model", opwheel.library_path(), *files))
    found = torch.load(written)
    assert all(each.is_cuda for each in found)
    torch.testing.assert_close(found, GraphModel()(*inputs), check_device=False)
