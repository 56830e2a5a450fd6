"""A user's op, built for DJL's libtorch by an opwheel that has no torch beside it."""

import pytest
import torch

from support import torchscript
from support.manual import write_blocks
from support.processes import output_of, run

from .wire import step

X = torch.tensor([-3.0, 0.5, 2.0])


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.ops.my_ops.soft_shrink(x, 1.0)


@pytest.fixture(scope="module")
def library(bare_install, libtorch_folder, cache, tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    write_blocks("extensions.md", folder)
    (folder / "libtorch").symlink_to(cache / "libtorch")
    build = ["build", "soft_shrink.cpp", "--libtorch", libtorch_folder("2.7.1"), "-o", "ops.so"]
    return output_of(run(bare_install / "opwheel", *build, cwd=folder, OPWHEEL_CACHE=folder))


@pytest.fixture
def model(tmp_path):
    # Scripting needs only the schema.
    declared = torch.library.Library("my_ops", "DEF")
    declared.define("soft_shrink(Tensor x, float amount) -> Tensor")
    torchscript.save(torchscript.script(Model()), str(tmp_path / "model.pt"))
    declared._destroy()
    return step("model", path=tmp_path / "model.pt", inputs=[X], as_list=False)


def test_in_java(java, library, model):
    loaded = java.values(step("system_load", path=library), model)[-1]
    (named,) = java.values(model, PYTORCH_EXTRA_LIBRARY_PATH=library)
    assert loaded.tolist() == named.tolist() == [-2, 0, 1]


def test_loads_in_dotnet(dotnet_on, library):
    assert dotnet_on("2.7.1").values(step("system_load", path=library)) == [True]
