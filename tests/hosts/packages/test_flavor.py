"""The hosts load CUDA flavors, on a machine with no GPU. `make test-cuda` runs these."""

import os
import shutil
import sys
import zipfile
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
import torch

import opwheel
from support.paths import ROOT
from support.processes import output_of, run
from support.wheels import BareEnvironment, flavor_wheels, hosts_wheel

from .wire import call, step, typed, value_of

NMS = typed("nms", torch.tensor([[0.0, 0, 2, 2], [0, 0, 2, 3]]), torch.tensor([1.0, 2]), 0.5)
COMPANION = "libopwheel_cu118_kernels.so"
PROJECT = """
cmake_minimum_required(VERSION 3.18)
project(flavor LANGUAGES C CXX)
find_package(opwheel REQUIRED)
add_executable(info info.c)
target_link_libraries(info PRIVATE opwheel::opwheel)
file(WRITE "${CMAKE_BINARY_DIR}/companion.txt" "${opwheel_COMPANION}")
"""
PROGRAM = """
#include <opwheel.h>
#include <stdio.h>
int main(void) { return puts(opwheel_build_info()) < 0 || opwheel_load_status() != OPWHEEL_OK; }
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    bare = BareEnvironment(tmp_path_factory.mktemp("cu118"))
    return bare.install(hosts_wheel(), flavor_wheels()["cu118"])


@pytest.mark.parametrize("hosts", ["java_on", "dotnet_on"])
def test_a_host_loads_a_flavor_by_its_path(request, installed, tmp_path, hosts):
    host = request.getfixturevalue(hosts)("2.7.1")
    chosen = output_of(installed.opwheel("path", "--torch", "2.7.1", "--flavor", "cu118"))
    steps = step("load", path=shutil.copy(chosen, tmp_path)), NMS, call("cuda_version")

    _, kept, lacking = host.take(*steps)
    assert value_of(kept)[0].tolist() == [1]
    assert f"{COMPANION}, which must lie beside the library" in host.message_of(lacking)

    shutil.copy(installed.lib / COMPANION, tmp_path)
    library, _, (version,) = host.values(*steps)
    assert (library["flavor"], library["gradients"], int(version)) == ("cu118", True, 11080)


def packed(host, folder):
    wheels = hosts_wheel(), *flavor_wheels().values()
    options = "--strict", "--home", "https://example.org/opwheel", "--output", folder
    output_of(run(sys.executable, "tools", "host_packages", host, *wheels, *options, cwd=ROOT))
    return folder


@pytest.fixture(scope="module")
def maven_files(tmp_path_factory):
    repository = packed("java", tmp_path_factory.mktemp("maven"))
    return repository / "org/opwheel/opwheel-djl" / opwheel.__version__


def test_the_artifact_has_what_maven_central_requires(maven_files):
    pom = ElementTree.parse(next(maven_files.glob("*.pom")))
    for path in ["name", "description", "url", "licenses/license/url", "developers/developer/name"]:
        assert pom.findtext("{*}" + path.replace("/", "/{*}")), path
    assert pom.findtext("{*}scm/{*}connection") == "scm:git:https://example.org/opwheel.git"
    kinds = {jar.stem.rpartition("-")[2] for jar in maven_files.glob("*.jar")}
    assert kinds == {opwheel.__version__, "sources", "javadoc", "cu118", "cu130"}


@pytest.fixture
def djl_for_cuda(libtorch_folder, tmp_path):
    """Variables for DJL's CPU libtorch, with a file that names a CUDA runtime as a GPU's does."""

    def variables(runtime):
        folder = tmp_path / runtime
        folder.mkdir()
        for file in libtorch_folder("2.7.1").glob("lib*"):
            (folder / file.name).symlink_to(file)
        (tmp_path / "stub.c").write_text(f'const char needed[] = "{runtime}";')
        output_of(run("cc", "-shared", "-o", folder / "libc10_cuda.so", tmp_path / "stub.c"))
        named = dict(PYTORCH_LIBRARY_PATH=folder, PYTORCH_VERSION="2.7.1", PYTORCH_FLAVOR="cpu")
        # DJL makes another folder for this version, which other tests would take for libtorch's.
        return dict(named, DJL_CACHE_DIR=tmp_path / "djl")

    return variables


def with_first_on_class_path(java, *entries):
    *command, class_path, main = java.command
    return replace(java, command=[*command, ":".join(map(str, [*entries, class_path])), main])


def test_java_takes_the_jar_of_its_cuda_major(java, maven_files, djl_for_cuda, tmp_path):
    host = with_first_on_class_path(java, *maven_files.glob("*-cu*.jar"))
    steps, cuda_11 = (step("load"), NMS, call("cuda_version")), djl_for_cuda("libcudart.so.11.0")
    library, (kept,), (version,) = host.values(*steps, **cuda_11)
    assert (library["flavor"], kept.tolist(), int(version)) == ("cu118", [1], 11080)
    for other in {}, djl_for_cuda("libcudart-c3a75b33.so.12"):
        assert host.values(step("load"), **other)[0]["flavor"] == "cpu"

    with zipfile.ZipFile(next(maven_files.glob("*-cu118.jar"))) as jar:
        index = Path(jar.extract("org/opwheel/native/cu118.properties", tmp_path))
    index.write_text(index.read_text().replace(opwheel.__version__, "9.9.9"))
    (refused,) = with_first_on_class_path(host, tmp_path).take(step("load"), **cuda_11)
    assert host.message_of(refused).startswith("The jar of cu118 is from opwheel 9.9.9, but")


def test_dotnet_takes_the_package_of_its_cuda_major(new_console, dotnet_on, dotnet_steps, tmp_path):
    """The libtorch of 2.16 is for CUDA 13, that of 2.10 for CUDA 12, and that of 2.7.1 for none."""
    feed = packed("dotnet", tmp_path / "feed")
    project, _ = new_console(with_torchsharp=True)
    for flavor in "Cu118", "Cu130":
        output_of(run("dotnet", "add", "package", f"OpWheel.{flavor}", "-s", feed, cwd=project))
    (project / "Program.cs").unlink()
    for source in dotnet_steps.parent.parent.glob("*.cs"):
        shutil.copy(source, project)
    output_of(run("dotnet", "build", "--no-restore", "--output", "out", cwd=project))
    assembly = project / "out/Detect.dll"

    host = dotnet_on("2.16.0", assembly)
    library, (kept,), (version,) = host.values(step("load"), NMS, call("cuda_version"))
    assert (library["flavor"], kept.tolist(), version) == ("cu130", [1], 13000)
    for other in "2.10.0", "2.7.1":
        assert dotnet_on(other, assembly).values(step("load"))[0]["flavor"] == "cpu"

    # A notebook loads the assembly where NuGet has put it, and tells it of no other folder.
    packages = tmp_path / "packages"
    for package in Path(os.environ["NUGET_PACKAGES"]).glob("opwheel*"):
        shutil.copytree(package, packages / package.name)
    (notebook,) = packages.glob("opwheel/*/lib/*")
    for name in "Detect.dll", "Detect.runtimeconfig.json", "TorchSharp.dll":
        shutil.copy(project / "out" / name, notebook)
    (found,) = dotnet_on("2.16.0", notebook / "Detect.dll").values(step("load"))
    assert Path(found["path"]).is_relative_to(packages / "opwheel.cu130")

    file, own = Path(library["path"]), f'"version":"{opwheel.__version__}"'
    file.write_bytes(file.read_bytes().replace(own.encode(), b'"version":"9.9.9"'))
    assert "is from opwheel 9.9.9, but" in host.message_of(host.take(step("load"))[0])


def test_the_cmake_package_links_a_flavor(installed, cache, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    (tmp_path / "info.c").write_text(PROGRAM)
    prefixes = f"{cache}/envs/upstream;{output_of(installed.opwheel('path', '--cmake'))}"

    def configure(flavor):
        options = [f"-DCMAKE_PREFIX_PATH={prefixes}", f"-Dopwheel_FLAVOR={flavor}"]
        # conda's libtorch needs conda's libstdc++, which is newer than the compiler's.
        linking = "-Wl,--allow-shlib-undefined"
        return run("cmake", "-S", ".", "-B", "build", *options, cwd=tmp_path, LDFLAGS=linking)

    assert "in the flavor cu128" in " ".join(configure("cu128").stderr.split())
    output_of(configure("cu118"))
    output_of(run("cmake", "--build", tmp_path / "build"))
    assert '"flavor":"cu118"' in output_of(run(tmp_path / "build/info"))
    assert (tmp_path / "build/companion.txt").read_text() == str(installed.lib / COMPANION)
