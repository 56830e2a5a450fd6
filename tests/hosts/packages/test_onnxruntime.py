"""The packages' library for ONNX Runtime: in its real Java binding, and as a file in .NET."""

import shutil
import sys
from pathlib import Path

import numpy
import pytest
import torch

from support.manual import run_script, write_blocks
from support.onnx_models import Gnn, PointNet2, export_native
from support.processes import output_of, run

JAVA = "java", "-cp", "target/classes:target/dependency/*"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """That of the docs, with a program of ours beside theirs."""
    folder = tmp_path_factory.mktemp("onnx")
    write_blocks("onnx-library.md", folder)
    shutil.copy(Path(__file__).parent / "onnx/Serve.java", folder / "src/main/java")
    output_of(run(sys.executable, "make_model.py", cwd=folder))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPWHEEL_CACHE", str(folder / "the caché"))
        patch.setenv("LC_ALL", "C.UTF-8")
        yield folder, run_script(folder, "pool.sh")


def test_the_docs_results(project):
    folder, printed = project
    expected = (folder / "pool.out").read_text().strip()
    assert printed == output_of(run(sys.executable, "serve.py", cwd=folder)) == expected
    jars = sorted(jar.name.partition("-")[0] for jar in folder.glob("target/dependency/*"))
    assert jars == ["onnxruntime", "opwheel"]


def written(folder, inputs):
    folder.mkdir()
    for i, tensor in enumerate(inputs):
        tensor.numpy().tofile(folder / f"in{i}")
        (folder / f"in{i}.shape").write_text("\n".join(map(str, tensor.shape)))
    return folder


@pytest.mark.parametrize("kind, op", [(Gnn, "scatter_m"), (PointNet2, "fps")])
def test_a_model_matches_python_after_bad_input(project, kind, op, tmp_path):
    model = kind()
    export_native(model, tmp_path / "model.onnx")
    first, second = model.inputs(30)
    second[-1:] = -4
    good = [model.inputs(count) for count in (9, 700, 6000, 6001)]
    bad, *folders = (written(tmp_path / str(i), x) for i, x in enumerate([(first, second), *good]))
    maps = output_of(run(*JAVA, "Serve", tmp_path / "model.onnx", bad, *folders, cwd=project[0]))
    assert "libopwheel_cpu_onnxruntime.so" in maps and "libtorch" not in maps
    error = (bad / "error").read_text()
    assert f"opwheel::{op}" in error and "-4" in error
    for folder, inputs in zip(folders, good):
        actual = torch.from_numpy(numpy.fromfile(folder / "result", "float32"))
        torch.testing.assert_close(actual, model(*inputs).detach().flatten())


def test_a_cache_that_cannot_be_written(project):
    result = run(*JAVA, "Pool", cwd=project[0], OPWHEEL_CACHE=project[0] / "pom.xml")
    assert "cannot be unpacked" in result.stderr and "OPWHEEL_CACHE names" in result.stderr


OPEN = """
using System.Runtime.InteropServices;
string path = OpWheel.OnnxOps.LibraryPath();
NativeLibrary.GetExport(NativeLibrary.Load(path), "RegisterCustomOps");
Console.WriteLine(path);
"""


def test_dotnet_finds_it_without_libtorch(new_console):
    folder, _ = new_console()
    (folder / "Program.cs").write_text(OPEN)
    path = Path(output_of(run("dotnet", "run", cwd=folder)))
    assert path.name == "libopwheel_cpu_onnxruntime.so"
    path.unlink()
    result = run("dotnet", next(folder.glob("bin/*/*/Detect.dll")))
    assert "The OpWheel package has no library for onnxruntime on linux-" in result.stderr
