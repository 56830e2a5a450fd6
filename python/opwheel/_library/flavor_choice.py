"""Finds the library of an installed CUDA flavor, or the reason why there is none."""

from __future__ import annotations

from .._base.errors import OpwheelError
from .._base.flavors import cuda_flavors, cuda_flavors_for
from .._base.libtorch import TorchBuild, parse_minor
from .._base.package_files import matrix
from .catalog import Library, installed_libraries
from .installation import flavor_command, package_folder_of, uninstall_command
from .integrity import UnusableLibrary, check_companion, read_fitting_library


class UnusableFlavor(Exception):
    def __init__(self, problem: str, remedy: str) -> None:
        super().__init__(problem)
        self.problem, self.remedy = problem, remedy


def _cuda_major(torch: TorchBuild) -> int | None:
    return parse_minor(torch.cuda)[0] if torch.cuda else None


def flavor_that_serves(torch: TorchBuild) -> str | None:
    """The one that the matrix has for this torch and its CUDA, installed or not."""
    serving = cuda_flavors_for(matrix(), torch.minor)
    return next((name for name, major in serving.items() if major == _cuda_major(torch)), None)


def library_of_flavor(flavor: str, torch: TorchBuild, preferred_binding: str) -> Library:
    """Checked, and its companion too."""
    serving = cuda_flavors_for(matrix(), torch.minor)
    if flavor not in serving:
        flavors = ", ".join(["cpu", *serving])
        raise OpwheelError(f"{flavor!r} is not a flavor for {torch}, which has {flavors}")
    installed = [each for each in installed_libraries() if each.flavor == flavor]
    fitting = [each for each in installed if each.fits(torch)]
    if not fitting:
        problem = f"has no library for {torch}" if installed else "is not installed"
        raise UnusableFlavor(f"{flavor} {problem}", flavor_command(flavor, rebuild=bool(installed)))

    best = min(fitting, key=lambda each: (each.binding != preferred_binding, each.abi != "new"))
    try:
        library = read_fitting_library(best.path, torch)
        check_companion(library)
    except UnusableLibrary as problem:
        remedy = flavor_command(flavor, rebuild=not package_folder_of(flavor))
        raise UnusableFlavor(f"{best.path} {problem}", remedy) from None
    return library


def flavor_for_python(torch: TorchBuild) -> Library | None:
    """That of torch's CUDA major. None if no CUDA flavor is installed."""
    installed = sorted({each.flavor for each in installed_libraries()} & {*cuda_flavors(matrix())})
    if not installed:
        return None
    serving = flavor_that_serves(torch)
    if serving and serving in installed:
        return library_of_flavor(serving, torch, "stable")

    build = f"is built for CUDA {torch.cuda}" if torch.cuda else "is built without CUDA"
    need = f", and needs {serving}" if serving else ", and no flavor serves it" * bool(torch.cuda)
    raise UnusableFlavor(
        f"{' and '.join(installed)} cannot be used, since torch {torch.version} {build}{need}",
        flavor_command(serving) if serving else uninstall_command(installed),
    )
