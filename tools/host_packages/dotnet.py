"""Writes Ops.Typed.cs, and builds the NuGet package."""

from __future__ import annotations

import shutil
import subprocess
from pathlib import Path

from .natives import Native
from .typed_ops import ROOT, Parameter, TypedOp, camel_case, forwarded, pascal_case, typed_ops

RIDS = {
    "linux-aarch64": "linux-arm64",
    "linux-x86_64": "linux-x64",
    "macos-arm64": "osx-arm64",
    "macos-x86_64": "osx-x64",
    "windows-x86_64": "win-x64",
}
_TYPES = {"Tensor": "SafeHandle", "int": "long", "float": "double", "bool": "bool"}
_CLASS = """\
// Written by tools/host_packages, from the schemas.
using System.Runtime.InteropServices;

namespace OpWheel;

public static partial class Ops {%s}
"""


def _declaration(parameter: Parameter, raw: bool) -> str:
    kind, default = _TYPES[parameter.type] + "?" * parameter.optional, parameter.literal
    if raw and parameter.type == "Tensor":
        kind, default = "RawHandle", default and "default"
    return f"{kind} {camel_case(parameter.name)}" + (f" = {default}" if default else "")


def _method(op: TypedOp, raw: bool) -> str:
    kinds = ["IntPtr" if raw else "TensorHandle" + "?" * each.optional for each in op.results]
    values = [
        f"Raw(results[{i}])" if raw else f"Owned(results[{i}])" + "!" * (not each.optional)
        for i, each in enumerate(op.results)
    ]
    kind, value = kinds[0], values[0]
    if len(op.results) > 1:
        fields = (f"{kind} {pascal_case(each.name)}" for kind, each in zip(kinds, op.results))
        kind, value = f"({', '.join(fields)})", f"({', '.join(values)})"
    parameters = ", ".join(_declaration(each, raw) for each in op.parameters)
    expressions = [
        camel_case(each.name) + ".Handle" * (raw and each.type == "Tensor")
        for each in op.parameters
    ]
    return (
        f"\n  /// <summary>{op.summary}</summary>\n"
        f"  public static {kind} {pascal_case(op.name)}({parameters}) {{\n"
        f"    Value[] results = Run({forwarded(op, expressions, 'Special.NewSeed')});\n"
        f"    return {value};\n  }}\n"
    )


def build(natives: list[Native], staging: Path, feed: Path, strict: bool) -> None:
    shutil.copytree(ROOT / "hosts/dotnet", staging)
    methods = "".join(_method(op, raw) for op in typed_ops() for raw in (False, True))
    (staging / "Ops.Typed.cs").write_text(_CLASS % methods)
    for native in natives:
        native.write_into(staging / "runtimes" / RIDS[native.platform] / "native")

    feed.mkdir(parents=True, exist_ok=True)
    command = ["dotnet", "pack", "--nologo", "--verbosity", "quiet", "--disable-build-servers"]
    # It depends on no package, and naming a source keeps the SDK from asking the public one.
    command += ["--source", str(feed), "--output", str(feed)]
    command += [f"-p:Version={natives[0].info['version']}", f"-p:TreatWarningsAsErrors={strict}"]
    subprocess.run(command, cwd=staging, check=True)
