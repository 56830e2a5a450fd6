"""The `opwheel` command."""

from __future__ import annotations

import argparse
import dataclasses
import json
from pathlib import Path

from .._base.errors import OpwheelError
from .._base.libtorch import TorchBuild, parse_minor
from .._base.model_files import CODE_LIMIT, UnreadableModel
from .._base.package_files import cmake_folder
from .._base.progress import say
from .._library.choice import (
    BUILDS_JUST_IN_TIME,
    choose_for_folder,
    choose_for_host,
    choose_for_python,
)
from .._library.for_onnxruntime import library_path
from .._version import __version__
from .build import build
from .doctor import examine, render
from .inspect import count_lacking, custom_ops, render_ops


def _named_torch(arguments: argparse.Namespace) -> TorchBuild | None:
    if arguments.torch is None:
        if arguments.abi:
            raise OpwheelError("--abi goes with --torch")
        return None
    parse_minor(arguments.torch)
    return TorchBuild(arguments.torch, arguments.abi)


def _path(arguments: argparse.Namespace) -> int:
    flavor = arguments.flavor
    if arguments.cmake and flavor:
        raise OpwheelError("--flavor does not go with --cmake: set opwheel_FLAVOR in CMake")
    if arguments.onnxruntime and flavor not in (None, "cpu"):
        raise OpwheelError(f"--flavor is {flavor}, but the library for onnxruntime is for the CPU")
    if torch := _named_torch(arguments):
        choice = choose_for_host(torch, flavor=flavor or "cpu")
    elif arguments.libtorch:
        choice = choose_for_folder(arguments.libtorch, flavor or "cpu")
    elif arguments.onnxruntime:
        print(library_path())
        return 0
    else:
        print(cmake_folder() if arguments.cmake else choose_for_python(flavor=flavor).library.path)
        return 0
    if choice.library.binding == "stable":
        maker = "`opwheel build`, with the same options,"
        if not BUILDS_JUST_IN_TIME:
            maker = "An install from source, with OPWHEEL_LIBTORCH,"
        if choice.library.flavor != "cpu":
            maker = f"An install from source, with OPWHEEL_FLAVOR={flavor} and OPWHEEL_LIBTORCH,"
        say(
            f"no pinned library fits {choice.torch}. "
            "This is the stable one, which has no gradients without Python. "
            f"{maker} makes a pinned one."
        )
    print(choice.library.path)
    return 0


def _build(arguments: argparse.Namespace) -> int:
    print(build(arguments, _named_torch(arguments)))
    return 0


def _doctor(arguments: argparse.Namespace) -> int:
    report = examine()
    print(json.dumps(dataclasses.asdict(report), indent=2) if arguments.json else render(report))
    return 1 if report.problem else 0


def _inspect(arguments: argparse.Namespace) -> int:
    ops = custom_ops(arguments.model)
    print(render_ops(ops))
    return 1 if count_lacking(ops) else 0


def _add_host_options(command: argparse.ArgumentParser) -> argparse._MutuallyExclusiveGroup:
    command.add_argument("--abi", choices=["old", "new"], help="with --torch: the host's C++ ABI")
    host = command.add_mutually_exclusive_group()
    host.add_argument("--torch", metavar="VERSION", help="for a host on this libtorch version")
    host.add_argument("--libtorch", metavar="DIR", type=Path, help="for a host on this libtorch")
    return host


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="opwheel", description="Find, build and check opwheel's library."
    )
    parser.add_argument("--version", action="version", version=f"opwheel {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    path = commands.add_parser("path", help="print the library that Python, or a host, should load")
    host = _add_host_options(path)
    host.add_argument("--cmake", action="store_true", help="print the CMake package's folder")
    host.add_argument("--onnxruntime", action="store_true", help="print ONNX Runtime's op library")
    path.add_argument("--flavor", help="as in cu118; for a host, the default is cpu")
    path.set_defaults(run=_path)

    build = commands.add_parser(
        "build",
        help="build opwheel's pinned library, or your own ops, and print the file's path",
        epilog="With neither --torch nor --libtorch, it builds for the installed torch. Write "
        "flags with an equals sign, as in --cflags=-DFAST.",
    )
    build.add_argument("sources", metavar="SOURCE", nargs="*", help="your own .cpp and .cu files")
    _add_host_options(build)
    build.add_argument("-o", "--output", metavar="FILE", type=Path, help="copy the library here")
    build.add_argument("-v", "--verbose", action="store_true", help="show each command")
    own = build.add_argument_group("with sources")
    own.add_argument("-I", dest="include", metavar="DIR", action="append", help="find headers here")
    for name, tool in (
        ("cflags", "the compiler"),
        ("cuda-cflags", "nvcc"),
        ("ldflags", "the linker"),
    ):
        own.add_argument(f"--{name}", metavar="FLAGS", action="append", help=f"more for {tool}")
    own.add_argument("--cuda", action="store_true", help="build the .cu files, and define CUDA_OP")
    build.set_defaults(run=_build)

    doctor = commands.add_parser("doctor", help="check the installation, and say how to mend it")
    doctor.add_argument("--json", action="store_true", help="print the report as JSON")
    doctor.set_defaults(run=_doctor)

    inspect = commands.add_parser(
        "inspect",
        help="list the custom ops that a model file needs, and mark those that opwheel lacks",
        epilog="It exits with 1 if an op is lacking, and with 2 if the file cannot be read. It "
        f"runs nothing in the file, and reads at most {CODE_LIMIT >> 20} MiB of code.",
    )
    inspect.add_argument("model", metavar="MODEL", type=Path, help="a TorchScript or .pt2 file")
    inspect.set_defaults(run=_inspect)
    return parser


def main() -> int:
    arguments = _parser().parse_args()
    try:
        return arguments.run(arguments)
    except OpwheelError as error:
        say(str(error))
        return 2 if isinstance(error, UnreadableModel) else 1
    except KeyboardInterrupt:
        return 130
