"""Writes Ops.java, and builds the Maven artifact."""

from __future__ import annotations

import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from .natives import Native
from .typed_ops import ROOT, Parameter, TypedOp, camel_case, forwarded, typed_ops

_TYPES = {"Tensor": "NDArray", "int": "long", "float": "double", "bool": "boolean"}
_CLASS = """\
// Written by tools/host_packages, from the schemas.
package org.opwheel;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;

/**
 * The ops. They load the library by themselves, and take PyTorch arrays with no copy. Results join
 * the manager of the first argument. Bad input throws an {@link OpWheelException}.
 */
public final class Ops {
  private Ops() {}
%s}
"""


def _declaration(parameter: Parameter) -> str:
    name = _TYPES[parameter.type]
    boxed = name[0].upper() + name[1:] if parameter.optional else name
    return f"{boxed} {camel_case(parameter.name)}"


def _javadoc(op: TypedOp, given: list[Parameter]) -> Iterator[str]:
    yield op.summary
    if left_out := op.parameters[len(given) :]:
        defaults = (f"{camel_case(each.name)} is {each.literal}" for each in left_out)
        yield f"<p>Here {', '.join(defaults)}."
    yield from (f"@param {camel_case(each.name)} may be null" for each in given if each.optional)
    results = (camel_case(each.name) + " (if any)" * each.optional for each in op.results)
    yield f"@return {', '.join(results)}"


def _overloads(op: TypedOp) -> Iterator[str]:
    """Java has no defaults, so there is one for each count of arguments."""
    required = sum(parameter.default is None for parameter in op.parameters)
    result, unpack = ("NDArray", ".head()") if len(op.results) == 1 else ("NDList", "")
    for count in range(required, len(op.parameters) + 1):
        given = op.parameters[:count]
        comment = "".join(f"   * {line}\n" for line in _javadoc(op, given))
        arguments = forwarded(
            op, [camel_case(each.name) for each in given], "OpWheel.Special.NEW_SEED"
        )
        signature = f"{result} {camel_case(op.name)}({', '.join(map(_declaration, given))})"
        yield (
            f"\n  /**\n{comment}   */\n  public static {signature} {{\n"
            f"    return new Call({arguments}).run(){unpack};\n  }}\n"
        )


def build(natives: list[Native], staging: Path, repository: Path, strict: bool) -> None:
    shutil.copytree(ROOT / "hosts/java", staging)
    methods = "".join(method for op in typed_ops() for method in _overloads(op))
    (staging / "src/main/java/org/opwheel/Ops.java").write_text(_CLASS % methods)

    resources = staging / "src/main/resources"
    folder = resources / "org/opwheel/native"
    for native in natives:
        native.write_into(folder / native.platform)
    index = (f"{each.platform}/{each.name}={each.info['torch']}\n" for each in natives)
    (folder / "index.properties").write_text("".join(index))
    (resources / "META-INF").mkdir()
    shutil.copy(ROOT / "LICENSE", resources / "META-INF")

    command = ["mvn", "--batch-mode", "--quiet", "deploy"]
    command += [f"-DaltDeploymentRepository=folder::{repository.as_uri()}"]
    command += [f"-Dmaven.compiler.failOnWarning={str(strict).lower()}"]
    subprocess.run(command, cwd=staging, check=True)
