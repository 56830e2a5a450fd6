"""Projects that consume the built packages as the docs say. `make test-hosts` runs these."""

import functools
import os
import shutil
from pathlib import Path

import pytest
import torch

from support.manual import run_script, write_blocks
from support.paths import ROOT
from support.processes import output_of, run
from support.wheels import BareEnvironment, hosts_wheel

from .wire import Host, step

HERE = Path(__file__).parent
DJL_RELEASES = {"2.7.1": "0.36.0", "2.5.1": "0.33.0"}


@pytest.fixture(scope="session")
def cache():
    return Path(os.environ.get("OPWHEEL_CACHE") or pytest.fail("run `make test-hosts`"))


@pytest.fixture(scope="session", autouse=True)
def isolated_tools(cache, tmp_path_factory):
    # Both package managers would keep an earlier build of this version for ever.
    shutil.rmtree(cache / "maven/org/opwheel", ignore_errors=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MAVEN_OPTS", f"-Dmaven.repo.local={cache / 'maven'}", prepend=" ")
        patch.setenv("NUGET_PACKAGES", str(tmp_path_factory.mktemp("nuget")))
        patch.setenv("DJL_CACHE_DIR", str(cache / "djl"))
        # Else DJL asks the cloud's metadata service about this machine.
        patch.setenv("DJL_OFFLINE", "true")
        patch.setenv("OPT_OUT_TRACKING", "true")
        yield
    shutil.rmtree(cache / "djl/opwheel", ignore_errors=True)


@pytest.fixture(scope="session")
def bare_install(tmp_path_factory):
    """The `bin` of an environment that has the wheel with the hosts' pins, and no torch."""
    bare = BareEnvironment(tmp_path_factory.mktemp("bare")).install(hosts_wheel())
    assert run(bare.python, "-c", "import torch").returncode == 1
    return bare.python.parent


@pytest.fixture(scope="session")
def library_for(bare_install, tmp_path_factory):
    """From a torch version to its library, copied out of the wheel alone."""

    @functools.cache
    def copy(version):
        alone = tmp_path_factory.mktemp("alone")
        chosen = run(bare_install / "opwheel", "path", "--torch", version, OPWHEEL_CACHE=alone)
        return Path(shutil.copy(output_of(chosen), alone))

    return copy


@pytest.fixture(scope="session")
def maven_project(tmp_path_factory):
    """From a torch version to the project of docs/java.md, after its commands, and their output."""

    @functools.cache
    def build(version):
        folder = tmp_path_factory.mktemp("maven")
        write_blocks("java.md", folder)
        pom = (folder / "pom.xml").read_text()
        pom = pom.replace(">2.7.1<", f">{version}<")
        (folder / "pom.xml").write_text(pom.replace(">0.36.0<", f">{DJL_RELEASES[version]}<"))
        return folder, run_script(folder, "detect.sh")

    return build


@pytest.fixture(scope="session")
def java_on(maven_project, tmp_path_factory):
    def jars_of(version):
        return sorted(maven_project(version)[0].glob("target/dependency/*.jar"))

    classes = tmp_path_factory.mktemp("classes")
    class_path = ":".join(map(str, jars_of("2.7.1")))
    output_of(run("javac", "-cp", class_path, "-d", classes, *HERE.glob("java/*.java")))

    def host(version, our_jar=True):
        jars = [jar for jar in jars_of(version) if our_jar or "opwheel" not in jar.name]
        # A heap of one size, all of it touched, so that any growth is native.
        heap = ["-Xms256m", "-Xmx256m", "-XX:+AlwaysPreTouch"]
        command = ["java", *heap, "-cp", ":".join(map(str, [classes, *jars])), "Steps"]
        return Host(command, version, "org.opwheel.OpWheelException")

    return host


@pytest.fixture(scope="session")
def java(java_on):
    return java_on("2.7.1")


@pytest.fixture(scope="session")
def libtorch_folder(cache, maven_project):
    """From a version to a folder whose libtorch_cpu.so loads. DJL's come without headers."""

    def find(version):
        if version in DJL_RELEASES:
            maven_project(version)
            return next(cache.glob(f"djl/pytorch/{version}-*"))
        if version == "1.11.0":
            return cache / "libtorch/1.11.0-linux-x86_64/lib"
        environment = {"2.10.0": "dev", "2.16.0": "newest"}[version]
        return next(cache.glob(f"envs/{environment}/lib/python*/site-packages/torch/lib"))

    return find


def built_stand_in(folder):
    assert torch.__version__.startswith("2.10.")
    shutil.copytree(HERE / "stand_in", folder, dirs_exist_ok=True)
    shutil.copy(ROOT / "build/dev/stand_in/libstand_in.so", folder)
    output_of(run("dotnet", "pack", "--source", folder, "--output", "out", cwd=folder))
    return next(folder.glob("out/*.nupkg"))


@pytest.fixture(scope="session")
def feed(tmp_path_factory):
    """It takes the place of nuget.org."""
    return tmp_path_factory.mktemp("feed")


@pytest.fixture(scope="session")
def torchsharp(request, feed, tmp_path_factory):
    """Its package, in the feed."""
    given = request.config.getoption("--torchsharp")
    return Path(shutil.copy(given or built_stand_in(tmp_path_factory.mktemp("stand_in")), feed))


@pytest.fixture(scope="session")
def new_console(request, feed, tmp_path_factory):
    """A project as docs/dotnet.md starts it, with that page's files in a folder beside it."""

    def create(with_torchsharp=False):
        parent = tmp_path_factory.mktemp("dotnet")
        sources = f'<packageSources><clear /><add key="feed" value="{feed}" /></packageSources>'
        (parent / "nuget.config").write_text(f"<configuration>{sources}</configuration>")
        write_blocks("dotnet.md", parent / "page")
        (parent / "project").mkdir()
        run_script(parent / "project", "../page/new.sh")
        if with_torchsharp:
            request.getfixturevalue("torchsharp")
            run_script(parent / "project", "../page/torchsharp.sh")
        return parent / "project", parent / "page"

    return create


@pytest.fixture(scope="session")
def dotnet_steps(new_console):
    project, _ = new_console(with_torchsharp=True)
    (project / "Program.cs").unlink()
    for source in HERE.glob("dotnet/*.cs"):
        shutil.copy(source, project)
    options = "--no-restore", "--configuration", "Release", "--output", "out"
    output_of(run("dotnet", "build", *options, cwd=project))
    return project / "out/Detect.dll"


@pytest.fixture(scope="session")
def dotnet_on(dotnet_steps, libtorch_folder):
    def host(version, assembly=dotnet_steps):
        load = step("system_load", path=libtorch_folder(version) / "libtorch_cpu.so")
        return Host(["dotnet", assembly], version, "OpWheel.OpWheelException", first_steps=(load,))

    return host


@pytest.fixture(scope="session")
def dotnet(dotnet_steps):
    # A nursery of a fixed size, so that any growth is native.
    variables = dict(DOTNET_GCgen0size="400000")
    command = ["dotnet", dotnet_steps]
    return Host(command, "2.10.0", "OpWheel.OpWheelException", variables, (step("torchsharp"),))
