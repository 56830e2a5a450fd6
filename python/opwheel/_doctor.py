"""`opwheel doctor`: what is installed, what was chosen and why, and what mends a problem."""

from __future__ import annotations

import platform
import sys
from dataclasses import dataclass, field

from ._catalog import all_libraries
from ._choice import choose_for_python
from ._errors import OpwheelError
from ._libtorch import imported_torch
from ._version import __version__


@dataclass
class Report:
    opwheel: str = __version__
    python: str = f"{platform.python_version()} ({sys.executable})"
    torch: str | None = None
    libraries: dict[str, str] = field(default_factory=dict)  # path: the torch that it serves
    chosen: str | None = None
    reason: str | None = None
    cpu: str | None = None
    upstream: dict[str, str] = field(default_factory=dict)  # package: its state
    problem: str | None = None


def _examine(report: Report) -> None:
    report.libraries = {str(each.path): each.serves for each in all_libraries()}
    report.torch = str(imported_torch())
    choose_for_python(may_build=False)

    from ._aliases import import_upstream, package_of, requested_namespaces
    from ._loader import load_ops, load_ops_and_aliases

    loaded = load_ops()
    report.chosen, report.reason = str(loaded.choice.library.path), loaded.choice.reason
    try:
        report.cpu = loaded.native.cpu()
    except OpwheelError as error:
        raise OpwheelError(f"{error}.\nTo mend this, run: unset OPWHEEL_CPU") from None
    packages = map(package_of, requested_namespaces(loaded.table["aliases"]))
    report.upstream = {package: import_upstream(package) for package in packages}
    load_ops_and_aliases()


def examine() -> Report:
    """Really loads the library, and goes as far as it can. It builds nothing."""
    report = Report()
    try:
        _examine(report)
    except OpwheelError as error:
        report.problem = str(error)
    return report


def render(report: Report) -> str:
    rows = [("opwheel", report.opwheel), ("python", report.python), ("found", report.torch)]
    rows += [("library", f"{path}: {serves}") for path, serves in report.libraries.items()]
    rows += [("chosen", report.chosen), ("because", report.reason), ("cpu", report.cpu)]
    rows += [("upstream", f"{package}: {state}") for package, state in report.upstream.items()]
    lines = [f"{label:<9}{value}" for label, value in rows if value]
    return "\n".join([*lines, "", report.problem or "No problem found."])
