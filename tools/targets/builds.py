"""The targets that build: installs, hosts, wheels and packages."""

from __future__ import annotations

import os
import shlex
import shutil
from pathlib import Path

import nox

from tools import ROOT, read_matrix

from .environments import (
    CROSS,
    DETECTION,
    DEV,
    DROP_INS,
    NEWEST,
    WHEELS,
    WITH_DOTNET,
    WITH_TORCH,
    WITH_WHEEL_TOOLS,
    Environment,
)
from .settings import CXX, STRICT, WERROR, files, group, output_of, run, target, words

FLAVORS = {name: row for name, row in read_matrix()["flavors"].items() if name != "cpu"}
PINS, ARCHITECTURES = os.environ.get("PINS", "all"), os.environ.get("ARCHITECTURES", "all")
AS_ASKED = ["--pins", PINS, "--architectures", ARCHITECTURES]
HOSTS_WHEEL = "build/hosts/dist/opwheel-*.whl"


def host_of(environment: Environment) -> Path:
    return ROOT / "build" / environment.name / "host/run_model"


def build_program(
    session: nox.Session, environment: Environment, source: str, folder: str, *options: str
) -> None:
    cmake, within = environment.bin / "cmake", {**environment.within, "CXX": CXX}
    options += (f"-DPython_EXECUTABLE={environment.python}", f"-DOPWHEEL_WERROR={WERROR}")
    run(session, [cmake, "-S", source, "-B", f"build/{folder}", "-G", "Ninja", *options], **within)
    run(session, [cmake, "--build", f"build/{folder}"], **within)


def install_wheel(
    session: nox.Session, environment: Environment, wheel: str, *options: str
) -> None:
    pip = [environment.python, "-m", "pip", "install", "-q", "--force-reinstall", "--no-deps"]
    run(session, [*pip, *options, *files(wheel)])


def unpacked_wheel(session: nox.Session, name: str) -> Path:
    """A folder for PYTHONPATH, with the repaired wheel."""
    folder = ROOT / "build" / name
    shutil.rmtree(folder, ignore_errors=True)
    install_wheel(session, DEV, HOSTS_WHEEL, "--target", str(folder))
    return folder


def build_wheels(session: nox.Session, *arguments: str, **variables: str) -> None:
    command = [WHEELS.python, "tools", "wheels", *STRICT, *arguments]
    run(session, command, **WITH_WHEEL_TOOLS, **variables)


def link_to_cuda_11_3(session: nox.Session, flavor: str) -> None:
    """cu113 is compiled with a later CUDA, so it could call what 11.3 lacks."""
    home = output_of(session, "sh", "tools/cuda_toolkit.sh", "11.3-runtime")
    folder = f"build/wheels/cmake/{flavor}"
    link = [*shlex.split(CXX), "-shared", "-Wl,-z,defs", f"@{folder}/objects.txt"]
    run(session, [*link, f"{home}/lib64/libcudart.so", "-o", f"{folder}/on_11_3.so"])


def _add_targets_of(environment: Environment) -> None:
    name = environment.name

    @target(f"env-{name}", name=f"install-{name}")
    def install(session: nox.Session) -> None:
        shutil.rmtree(f"build/{name}/dist", ignore_errors=True)
        pip = [environment.python, "-m", "pip", "wheel", ".", "-v", "--no-deps"]
        pip += ["--no-build-isolation", "-w", f"build/{name}/dist"]
        for setting in f"build-dir=build/{name}/wheel", f"cmake.define.OPWHEEL_WERROR={WERROR}":
            pip += ["--config-settings", setting]
        run(session, pip, **environment.within, CXX=CXX)
        install_wheel(session, environment, f"build/{name}/dist/*.whl")

    @target(f"env-{name}", name=f"host-{name}")
    def host(session: nox.Session) -> None:
        build_program(session, environment, "hosts/cpp", f"{name}/host")


def _add_stable_on(environment: Environment) -> None:
    @target("install-dev", f"env-{environment.name}", name=f"stable-on-{environment.name}")
    def install(session: nox.Session) -> None:
        install_wheel(session, environment, "build/dev/dist/*.whl")


def _add_flavor(flavor: str) -> None:
    @target("env-wheels", name=f"flavor-{flavor}")
    def build(session: nox.Session) -> None:
        build_wheels(session, flavor, *AS_ASKED, "--no-tests")


def _add_toolkit(version: str) -> None:
    @target(name=f"toolkit-{version}")
    def fetch(session: nox.Session) -> None:
        run(session, ["sh", "tools/cuda_toolkit.sh", version])


def _add_platform(name: str) -> None:
    @target("env-cross", name=f"check-{name}")
    def check(session: nox.Session) -> None:
        command = [CROSS.python, "tools", f"cross.{name}", *STRICT, *words("CROSS_ARGS")]
        run(session, command, **CROSS.within)


for _environment in WITH_TORCH:
    _add_targets_of(_environment)
for _name in "cpu", *FLAVORS:
    _add_flavor(_name)
for _name in "11.3-runtime", *(row["toolkit"] for row in FLAVORS.values()):
    _add_toolkit(_name)
for _name in "windows", "aarch64", "macos":
    _add_platform(_name)
for _environment in NEWEST, DETECTION:
    _add_stable_on(_environment)

_STABLE = "stable-on-newest", "stable-on-detection"
group("installed", "install-dev", *_STABLE, "install-oldest", "install-upstream")


@target("env-wheels", "env-old-python")
def wheels(session: nox.Session) -> None:
    build_wheels(session, *words("WHEELS"), *AS_ASKED)


@target("env-drop-ins")
def drop_ins(session: nox.Session) -> None:
    shutil.rmtree("dist/drop-in", ignore_errors=True)
    run(session, [DROP_INS.python, "tools", "drop_ins"])


@target("env-wheels")
def cuda_wheels(session: nox.Session) -> None:
    """The oldest GPU and compiler, which lack the most, and the newest."""
    shutil.rmtree("build/cuda/dist", ignore_errors=True)
    rest = "--no-tests", "--output", "build/cuda/dist"
    build_wheels(session, "cu118", "--pins", "hosts", "--architectures", "37", *rest)
    link_to_cuda_11_3(session, "cu118")
    build_wheels(session, "cu130", "--pins", "2.10", "--architectures", "120", *rest)


@target("env-dev", "env-wheels")
def hosts_wheel(session: nox.Session) -> None:
    """The repaired wheel, and those of FLAVORS, with the libraries for each host's libtorch."""
    shutil.rmtree("build/hosts/dist", ignore_errors=True)
    options = "--pins", "hosts", "--architectures", ARCHITECTURES, "--output", "build/hosts/dist"
    build_wheels(session, "cpu", *words("FLAVORS"), "--no-tests", *options)


def _package(host: str, folder: str) -> list[object]:
    options = ["--output", f"dist/{folder}", *STRICT]
    return [DEV.python, "tools", "host_packages", host, *files("build/hosts/dist/*.whl"), *options]


@target("hosts-wheel")
def java(session: nox.Session) -> None:
    run(session, _package("java", "maven"))


@target("hosts-wheel", "env-dotnet")
def dotnet(session: nox.Session) -> None:
    run(session, _package("dotnet", "nuget"), **WITH_DOTNET)


@target("install-dev")
def schemas(session: nox.Session) -> None:
    run(session, [DEV.python, "-m", "tools.write_signatures"])


@target()
def clean(session: nox.Session) -> None:
    for folder in "build", "dist":
        shutil.rmtree(folder, ignore_errors=True)
