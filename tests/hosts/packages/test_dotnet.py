""".NET: loading, and the handles that need libtorch alone."""

import shutil
from dataclasses import replace

import torch

from support.manual import run_script

from .wire import call, step, value_of

GRADIENT = step("gradient", features=torch.ones(1, 1, 4, 4), rois=torch.zeros(1, 5))


def test_the_docs_result_on_libtorch_alone(new_console, libtorch_folder):
    project, page = new_console()
    shutil.copy(page / "Alone.cs", project / "Program.cs")
    printed = run_script(project, page / "alone.sh", LIBTORCH=libtorch_folder("2.10.0").parent)
    assert printed == (page / "alone.out").read_text().strip()


def test_libtorch_must_come_first(dotnet):
    early, _, late = replace(dotnet, first_steps=()).take(
        step("load"), step("torchsharp"), step("load")
    )
    assert dotnet.message_of(early).startswith("libtorch is not loaded. First call TorchSharp's")
    assert value_of(late)["torch"] == "2.10"


def test_without_the_pin(dotnet, dotnet_on, dotnet_steps, tmp_path):
    """From 2.10 on the stable library steps in, and refuses to lose a gradient."""
    shutil.copytree(dotnet_steps.parent, tmp_path / "app")
    for name in ("torch2_7", "torch2_10"):
        (tmp_path / f"app/runtimes/linux-x64/native/libopwheel_cpu_{name}.so").unlink()
    assembly = tmp_path / "app" / dotnet_steps.name
    message = dotnet.message_of(dotnet_on("2.7.1", assembly).take(step("load"))[0])
    assert (
        "No library in the OpWheel package fits torch 2.7.1 (new C++ ABI) on linux-x64" in message
    )
    assert "libopwheel_cpu_torch2_5.so" in message

    library, refused = replace(dotnet, command=["dotnet", assembly]).take(step("load"), GRADIENT)
    assert not value_of(library)["gradients"]
    assert dotnet.message_of(refused).startswith("opwheel::roi_align: input requires a gradient")


def test_a_stable_library_that_came_first_loses_no_gradient(dotnet, library_for):
    stable = step("system_load", path=library_for("2.16.0"))
    _, library, refused = dotnet.take(stable, step("load"), GRADIENT)
    assert not value_of(library)["gradients"]
    assert dotnet.message_of(refused).startswith("opwheel::roi_align: input requires a gradient")


def test_results_that_are_dropped_are_collected(dotnet):
    (growth,) = dotnet.values(step("drop", calls=150, elements=10**6))
    assert growth < 150 * 8 * 10**6 / 2


def test_tensor_handles(dotnet):
    tensors = [torch.tensor(2.5), torch.zeros(0, 3), torch.tensor([[True], [False]])]
    short = dict(dtype="float32", shape=[2], data="")
    released, wrong_type, wrong_size, invalid, *copies = dotnet.take(
        step("release"),
        step("read_as_long", tensor=torch.zeros(2)),
        step("copy", tensor=short),
        call("ind2ptr", "invalid", 1),
        *(step("copy", tensor=tensor) for tensor in tensors),
    )
    assert value_of(released) == dict(closed=True, elements=[1, 2])
    assert dotnet.message_of(wrong_type) == "ToArray: T is Int64, but the tensor is Float32"
    assert "data has 0 bytes, but float32 of shape [2] takes 8" in dotnet.message_of(wrong_size)
    assert (
        dotnet.message_of(invalid) == "opwheel::ind2ptr: ind is a SafeHandle that holds no tensor"
    )
    torch.testing.assert_close(list(map(value_of, copies)), tensors)
