"""`opwheel doctor`: what is installed, what was chosen and why, and what mends a problem."""

from __future__ import annotations

import platform
import sys
import warnings
from dataclasses import dataclass, field

from .._base.errors import OpwheelError
from .._base.libtorch import imported_torch
from .._base.shell import unset_command
from .._library.catalog import all_libraries
from .._library.choice import Choice, choose_for_python
from .._library.flavor_choice import flavor_that_serves
from .._library.installation import flavor_command
from .._library.integrity import UnusableLibrary, check_companion
from .._version import __version__
from .geometric import advice_for_geometric


@dataclass
class Report:
    opwheel: str = __version__
    python: str = f"{platform.python_version()} ({sys.executable})"
    torch: str | None = None
    libraries: dict[str, str] = field(default_factory=dict)  # path: the torch that it serves
    chosen: str | None = None
    reason: str | None = None
    cpu: str | None = None
    cuda: str | None = None
    upstream: dict[str, str] = field(default_factory=dict)  # package: its state
    advice: list[str] = field(default_factory=list)  # on what PyTorch Geometric lacks
    problem: str | None = None


def _state_of_cuda(choice: Choice) -> str:
    import torch

    library = choice.library
    if library.flavor == "cpu":
        serving = flavor_that_serves(choice.torch)
        return (
            f"no kernels; opwheel[{serving}] has them for this torch" if serving else "no kernels"
        )
    try:
        built = check_companion(library)
        torch.ops.opwheel.cuda_version()  # loads the companion, and needs no GPU
    except (UnusableLibrary, RuntimeError) as error:
        problem = f"{library.path} {error}" if isinstance(error, UnusableLibrary) else error
        remedy = flavor_command(library.flavor)
        raise OpwheelError(f"{problem}.\nTo mend this, run: {remedy}") from None
    return f"{library.flavor}, {built}"


def _examine(report: Report) -> None:
    report.libraries = {str(each.path): each.serves for each in all_libraries()}
    report.torch = str(imported_torch())
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=choose_for_python.__module__)
        report.problem = choose_for_python(may_build=False).unused_flavor

    from .._torch.aliases import package_of, requested_namespaces
    from .._torch.loader import load_ops, load_ops_and_aliases
    from .._torch.upstream import import_upstream

    loaded = load_ops()
    report.chosen, report.reason = str(loaded.choice.library.path), loaded.choice.reason
    try:
        report.cpu = loaded.native.cpu()
    except OpwheelError as error:
        remedy = unset_command("OPWHEEL_CPU")
        raise OpwheelError(f"{error}.\nTo mend this, run: {remedy}") from None
    report.cuda = _state_of_cuda(loaded.choice)
    packages = map(package_of, requested_namespaces(loaded.table["aliases"]))
    report.upstream = {package: import_upstream(package) for package in packages}
    # First, since afterwards a broken package is refused before it can say what is wrong.
    report.advice = advice_for_geometric()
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
    rows += [("cuda", report.cuda)]
    rows += [("upstream", f"{package}: {state}") for package, state in report.upstream.items()]
    lines = [f"{label:<9}{value}" for label, value in rows if value]
    findings = [*report.advice, *filter(None, [report.problem])] or ["No problem found."]
    return "\n\n".join(["\n".join(lines), *findings])
