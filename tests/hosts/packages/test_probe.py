"""The typed methods that the tools write for lists, strings and optional results.

Their ops are those of tests/csrc/table/probe.cpp, in a library for libtorch 2.7.
"""

import json
import shutil
from pathlib import Path

import pytest

from support.paths import ROOT
from support.processes import output_of, run
from tools.host_packages import dotnet, java
from tools.host_packages.typed_ops import typed_ops

PROGRAMS = Path(__file__).with_name("probe")
LIBRARY = ROOT / "build/upstream/probe/libopwheel_cpu_torch2_7.so"
PRINT_TABLE = """
import pathlib, sys, torch
from opwheel._library.native import NativeLibrary
print(NativeLibrary(pathlib.Path(sys.argv[1])).op_table_json())
"""


@pytest.fixture(scope="module")
def ops(cache):
    table = output_of(run(cache / "envs/upstream/bin/python", "-c", PRINT_TABLE, LIBRARY))
    return typed_ops(json.loads(table)["ops"])


def assert_printed_right(result):
    *lines, refusal = output_of(result).splitlines()
    assert lines == ["[-10, -20][-15][14][2, 1]minus!", "[-3]", "true", "true", "[12]plus!"]
    assert refusal.startswith("opwheel::probe_scale: parts[1] ")


def test_java(ops, maven_project, tmp_path):
    (tmp_path / "Ops.java").write_text(java.source_of(ops))
    # This class Ops comes before the jar's.
    jars = sorted(maven_project("2.7.1")[0].glob("target/dependency/*.jar"))
    options = "-cp", ":".join(map(str, [tmp_path, *jars]))
    output_of(
        run("javac", *options, "-d", tmp_path, tmp_path / "Ops.java", PROGRAMS / "Probe.java")
    )
    assert_printed_right(run("java", *options, "Probe", LIBRARY))


def test_dotnet(ops, libtorch_folder, tmp_path):
    project = shutil.copytree(ROOT / "hosts/dotnet", tmp_path / "project")
    dotnet.write_methods(ops, project)
    shutil.copy(PROGRAMS / "Probe.cs", project)
    options = "--source", tmp_path, "-p:OutputType=Exe", "-p:TreatWarningsAsErrors=true"
    output_of(run("dotnet", "build", *options, "--output", "out", cwd=project))
    libtorch = libtorch_folder("2.7.1") / "libtorch_cpu.so"
    assert_printed_right(run("dotnet", project / "out/OpWheel.dll", LIBRARY, libtorch))
