"""Writes Ops.java, and builds the Maven artifact with a jar for each flavor."""

from __future__ import annotations

import html
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from tools import ROOT

from .natives import LICENSES, Order
from .typed_ops import Parameter, TypedOp, camel_case, forwarded, pascal_case, typed_ops

_TYPES = {
    "Tensor": "NDArray",
    "int": "long",
    "float": "double",
    "bool": "boolean",
    "str": "String",
    "int[]": "long[]",
    "Tensor[]": "NDList",
}
_CLASS = """\
// Written by tools/host_packages, from the op table.
package org.opwheel;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;

/**
 * The ops. They load the library by themselves, and take PyTorch arrays with no copy. Results join
 * the manager of the first array. Bad input throws an {@link OpWheelException}.
 */
public final class Ops {
  private Ops() {}
%s}
"""


def _type_of(parameter: Parameter) -> str:
    name = _TYPES[parameter.type]
    return name[0].upper() + name[1:] if parameter.optional and name != "long[]" else name


def _declaration(parameter: Parameter) -> str:
    return f"{_type_of(parameter)} {camel_case(parameter.name)}"


def _result_of(op: TypedOp) -> tuple[str, str]:
    """Its type, and the expression that makes it from a Call in place of the braces."""
    if len(op.results) == 1:
        return _type_of(op.results[0]), f"({_type_of(op.results[0])}) {{}}.run()[0]"
    if all(each.type == "Tensor" for each in op.results):
        return "NDList", "{}.runForArrays()"
    return f"{pascal_case(op.name)}Result", f"new {pascal_case(op.name)}Result({{}}.run())"


def _result_class(op: TypedOp) -> str:
    """For several results that an NDList cannot hold."""
    name = f"{pascal_case(op.name)}Result"
    if _result_of(op)[0] != name:
        return ""
    fields = "".join(
        f"    /** {'May be' if each.optional else 'Never'} null. */\n"
        f"    public final {_declaration(each)};\n"
        for each in op.results
    )
    assignments = "".join(
        f"      this.{camel_case(each.name)} = ({_type_of(each)}) results[{i}];\n"
        for i, each in enumerate(op.results)
    )
    return (
        f"\n  /** What {camel_case(op.name)} gives. */\n  public static final class {name} {{\n"
        f"{fields}\n    private {name}(Object[] results) {{\n{assignments}    }}\n  }}\n"
    )


def _javadoc(op: TypedOp, given: list[Parameter]) -> Iterator[str]:
    yield html.escape(op.summary, quote=False)
    if left_out := op.parameters[len(given) :]:
        defaults = (f"{camel_case(each.name)} is {each.default}" for each in left_out)
        yield f"<p>Here {', '.join(defaults)}."
    yield from (f"@param {camel_case(each.name)} may be null" for each in given if each.optional)
    results = (camel_case(each.name) + " (if any)" * each.optional for each in op.results)
    yield f"@return {', '.join(results)}"


def _overloads(op: TypedOp) -> Iterator[str]:
    """Java has no defaults, so there is one for each count of arguments."""
    required = sum(parameter.default is None for parameter in op.parameters)
    result, making = _result_of(op)
    for count in range(required, len(op.parameters) + 1):
        given = op.parameters[:count]
        comment = "".join(f"   * {line}\n" for line in _javadoc(op, given))
        names = [camel_case(each.name) for each in given]
        arguments = forwarded(op, names, "OpWheel.Special.NEW_SEED", "OpWheel.Special.DEFAULT")
        call = f'new Call("opwheel::{op.name}", {arguments})'
        signature = f"{result} {camel_case(op.name)}({', '.join(map(_declaration, given))})"
        yield (
            f"\n  /**\n{comment}   */\n  public static {signature} {{\n"
            f"    return {making.format(call)};\n  }}\n"
        )


def source_of(ops: list[TypedOp]) -> str:
    return _CLASS % "".join(part for op in ops for part in (*_overloads(op), _result_class(op)))


def _write_resources(order: Order, flavor: str, resources: Path) -> None:
    folder, index = resources / "org/opwheel/native", [f"version={order.version}\n"]
    for native in order.natives[flavor]:
        native.write_into(folder / native.platform)
        if "torch" in native.info:
            index.append(f"{native.platform}/{native.name}={native.info['torch']}\n")
    # A name for each flavor, since an application may merge the jars into one.
    (folder / f"{flavor}.properties").write_text("".join(index))
    (resources / "META-INF").mkdir()
    for notice in LICENSES:
        shutil.copy(notice, resources / "META-INF")


def _name_home(pom: Path, home: str) -> None:
    """Maven Central requires these, and reads them as they stand."""
    url = f"<url>{html.escape(home)}</url>"
    scm = f"<scm>{url}<connection>scm:git:{html.escape(home)}.git</connection></scm>"
    pom.write_text(pom.read_text().replace("<licenses>", f"{url}\n  {scm}\n  <licenses>"))


def _jar_of(order: Order, flavor: str, folder: Path) -> Path:
    _write_resources(order, flavor, folder)
    manifest = f"Manifest-Version: 1.0\nAutomatic-Module-Name: org.opwheel.{flavor}\n"
    (folder / "META-INF/MANIFEST.MF").write_text(manifest)
    return Path(shutil.make_archive(str(folder), "zip", folder)).rename(folder.with_suffix(".jar"))


def build(order: Order, staging: Path) -> None:
    def maven(goal: str, settings: dict[str, object]) -> None:
        options = (f"-D{name}={value}" for name, value in settings.items())
        subprocess.run(["mvn", "--batch-mode", "--quiet", goal, *options], cwd=staging, check=True)

    shutil.copytree(ROOT / "hosts/java", staging)
    (staging / "src/main/java/org/opwheel/Ops.java").write_text(source_of(typed_ops()))
    _write_resources(order, "cpu", staging / "src/main/resources")
    if order.home:
        _name_home(staging / "pom.xml", order.home)
    repository, strict = order.output.as_uri(), str(order.strict).lower()
    maven(
        "deploy",
        {
            "altDeploymentRepository": f"folder::{repository}",
            "maven.compiler.failOnWarning": strict,
        },
    )
    artifact = {"groupId": "org.opwheel", "artifactId": "opwheel-djl", "version": order.version}
    for flavor in order.natives.keys() - {"cpu"}:
        jar = {"file": _jar_of(order, flavor, staging / flavor), "classifier": flavor}
        maven("deploy:deploy-file", {**artifact, **jar, "url": repository, "generatePom": "false"})
