"""Writes Ops.Typed.cs, and builds the NuGet package."""

from __future__ import annotations

import html
import shutil
import subprocess
from pathlib import Path

from tools import ROOT

from .natives import LICENSES, Native
from .typed_ops import Parameter, TypedOp, camel_case, forwarded, pascal_case, typed_ops

RIDS = {
    "linux-aarch64": "linux-arm64",
    "linux-x86_64": "linux-x64",
    "macos-arm64": "osx-arm64",
    "macos-x86_64": "osx-x64",
    "windows-x86_64": "win-x64",
}
_PLAIN = {"int": "long", "float": "double", "bool": "bool", "str": "string", "int[]": "long[]"}
_CLASS = """\
// Written by tools/host_packages, from the op table.
using System.Runtime.InteropServices;

namespace OpWheel;

public static partial class Ops {%s}
"""


def _type_of(parameter: Parameter, tensor: str) -> str:
    """A raw handle is null by its value."""
    name = _PLAIN.get(parameter.type) or parameter.type.replace("Tensor", tensor)
    return name + "?" * (parameter.optional and name not in ("RawHandle", "IntPtr"))


def _has_list_default(parameter: Parameter) -> bool:
    """C# has none, so null stands for it."""
    return (parameter.default or "").startswith("[")


def _declaration(parameter: Parameter, raw: bool) -> str:
    kind, default = _type_of(parameter, "RawHandle" if raw else "SafeHandle"), parameter.default
    if _has_list_default(parameter):
        kind, default = kind.rstrip("?") + "?", "null"
    elif kind == "RawHandle":
        default = default and "default"
    return f"{kind} {camel_case(parameter.name)}" + (f" = {default}" if default else "")


def _expression(parameter: Parameter, raw: bool) -> str:
    name = camel_case(parameter.name)
    if _has_list_default(parameter):
        return f"(object?){name} ?? Special.Default"
    return name + ".Handle" * (raw and parameter.type == "Tensor")


def _method(op: TypedOp, raw: bool) -> str:
    kinds = [_type_of(each, "IntPtr" if raw else "TensorHandle") for each in op.results]
    values = [
        f"(IntPtr?)results[{i}] ?? IntPtr.Zero" if kind == "IntPtr" else f"({kind})results[{i}]!"
        for i, kind in enumerate(kinds)
    ]
    kind, value = kinds[0], values[0]
    if len(op.results) > 1:
        fields = (f"{kind} {pascal_case(each.name)}" for kind, each in zip(kinds, op.results))
        kind, value = f"({', '.join(fields)})", f"({', '.join(values)})"
    parameters = ", ".join(_declaration(each, raw) for each in op.parameters)
    expressions = [_expression(each, raw) for each in op.parameters]
    arguments = forwarded(op, expressions, "Special.NewSeed", "Special.Default")
    call = f'Run("opwheel::{op.name}", new object?[] {{ {arguments} }}, raw: {str(raw).lower()})'
    return (
        f"\n  /// <summary>{html.escape(op.summary, quote=False)}</summary>\n"
        f"  public static {kind} {pascal_case(op.name)}({parameters}) {{\n"
        f"    object?[] results = {call};\n    return {value};\n  }}\n"
    )


def source_of(ops: list[TypedOp]) -> str:
    return _CLASS % "".join(_method(op, raw) for op in ops for raw in (False, True))


def build(natives: list[Native], staging: Path, feed: Path, strict: bool) -> None:
    shutil.copytree(ROOT / "hosts/dotnet", staging)
    (staging / "Ops.Typed.cs").write_text(source_of(typed_ops()))
    for native in natives:
        native.write_into(staging / "runtimes" / RIDS[native.platform] / "native")

    for notice in LICENSES:
        shutil.copy(notice, staging)

    feed.mkdir(parents=True, exist_ok=True)
    command = ["dotnet", "pack", "--nologo", "--verbosity", "quiet", "--disable-build-servers"]
    # It depends on no package, and naming a source keeps the SDK from asking the public one.
    command += ["--source", str(feed), "--output", str(feed)]
    command += [f"-p:Version={natives[0].info['version']}", f"-p:TreatWarningsAsErrors={strict}"]
    subprocess.run(command, cwd=staging, check=True)
