"""The methods on TorchSharp's own Tensor. With --torchsharp, on another than the stand-in."""

import re
import shutil
import zipfile

import torch

from support.manual import GRAPH, run_script, save_gnn
from support.processes import output_of, run

from .wire import step, typed, value_of

WRONG_CALLS = [
    "Ops.ScatterSum(features, rois, 0, 100_000);",
    "Ops.ScatterSum(features, 1, rois);",
    "Ops.ScatterSum(features, rois.Handle);",
    "Ops.ScatterSum(features.Handle, rois.Handle, 0, 100_000);",
    "Ops.ScatterSum(features.Handle, 1, rois.Handle);",
]
STRICT = "-p:TreatWarningsAsErrors=true"


def test_the_docs_first_result_and_a_number_in_a_tensor_s_place(new_console):
    project, page = new_console(with_torchsharp=True)
    shutil.copy(page / "Program.cs", project)
    printed = run_script(project, page / "detect.sh", TreatWarningsAsErrors="true")
    assert printed == (page / "detect.out").read_text().strip()

    lines = (page / "Program.cs").read_text().splitlines()
    (project / "Program.cs").write_text("\n".join(lines + WRONG_CALLS))
    built = run("dotnet", "build", "--no-restore", cwd=project).stdout
    refused = {int(line) - len(lines) for line in re.findall(r"\((\d+),\d+\): error ", built)}
    assert refused == {1, 2, 3, 4, 5}
    assert "This argument is a tensor" in built


def test_a_library_of_the_user_s_gets_the_methods_through_its_references(new_console):
    """With the oldest C# that they need, and none of the console template's settings."""
    referenced, _ = new_console(with_torchsharp=True)
    project = referenced.with_name("library")
    project.mkdir()
    (project / "Library.csproj").write_text(
        '<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup><TargetFramework>net8.0</TargetFramework>'
        "<LangVersion>9</LangVersion><GenerateDocumentationFile>true</GenerateDocumentationFile>"
        '</PropertyGroup><ItemGroup><ProjectReference Include="../project/Detect.csproj" />'
        "</ItemGroup></Project>"
    )
    (project / "Use.cs").write_text(
        "using static OpWheel.Ops; using static TorchSharp.torch;\n"
        "class Use { Tensor Kept(Tensor boxes) => Nms(boxes, boxes, 0.5);\n"
        "  nint Raw(Tensor boxes) => Nms(boxes.Handle, boxes.Handle, 0.5); }"
    )
    output_of(run("dotnet", "build", STRICT, cwd=project))


def test_a_torchsharp_that_cannot_adopt_a_result_keeps_the_handles(new_console, torchsharp):
    older = torchsharp.with_name("TorchSharp-cpu.0.97.0.nupkg")
    with zipfile.ZipFile(torchsharp) as source, zipfile.ZipFile(older, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b">0.107.0<", b">0.97.0<"))
    project, _ = new_console()
    output_of(run("dotnet", "add", "package", "TorchSharp-cpu", "--version=0.97.0", cwd=project))
    (project / "Program.cs").write_text("Console.Write(typeof(OpWheel.Ops).Assembly.FullName);")
    assert output_of(run("dotnet", "run", cwd=project)).startswith("OpWheel,")


def test_a_model_loads_once_the_library_has(dotnet, tmp_path):
    expected = save_gnn(tmp_path)
    model = step("model", path=tmp_path / "gnn.pt", inputs=GRAPH)
    bad = dict(model, inputs=[GRAPH[0], torch.tensor([0, 2, 9, 4]), GRAPH[2]])
    _, refused, actual = dotnet.take(step("load"), bad, model)
    assert "opwheel::ptr2ind: ptr " in refused["error"]
    torch.testing.assert_close(value_of(actual), expected)


def test_results_join_the_dispose_scope(dotnet):
    assert dotnet.values(step("scope")) == [dict(within=[False] * 4, after=[True] * 4, src=False)]


def test_arguments_outlive_the_call(dotnet):
    # Code that is not optimised keeps every value until its method ends.
    assert dotnet.values(step("collected"), DOTNET_TieredCompilation=0) == [[4096**2] * 10]


def test_results_that_are_dropped_are_collected(dotnet):
    (growth,) = dotnet.values(step("dropped"))
    assert growth < 50 * 12 * 4_000_000 / 4


def test_a_disposed_or_missing_tensor_is_named(dotnet):
    matrix = torch.ones(2, 2)
    outcomes = dotnet.take(
        typed("nms", matrix, "disposed", 0.5, form="tensors"),
        typed("nms", None, matrix, 0.5, form="tensors"),
        typed("grouped_matmul", [matrix, "disposed"], [matrix, matrix], form="tensors"),
    )
    assert list(map(dotnet.message_of, outcomes)) == [
        "opwheel::nms: scores has been disposed or released",
        "opwheel::nms: boxes must be a tensor, but is None",
        "opwheel::grouped_matmul: input[1] has been disposed or released",
    ]
