"""What a frozen app needs of opwheel. PyInstaller finds this folder by an entry point."""

from __future__ import annotations

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


def hook_folders() -> list[str]:
    return [str(Path(__file__).parent)]


def modules() -> list[str]:
    """Many are imported by name. They are listed by file, since a stand-in must not be run."""
    files = (each.relative_to(_PACKAGE.parent) for each in sorted(_PACKAGE.rglob("*.py")))
    names = (".".join(each.with_suffix("").parts).removesuffix(".__init__") for each in files)
    return [name for name in names if not name.startswith(__name__)]


def files() -> tuple[list[tuple[str, str]], list[tuple[str, str]]]:
    """The libraries that fit this torch, and the data, each with its folder in the app.

    The app can build no library, so one that this torch lacks is built now.
    """
    from .._base.op_table import SNAPSHOT
    from .._base.package_files import package_files
    from .._library.catalog import all_libraries
    from .._library.choice import choose_for_python

    choice = choose_for_python()
    flavors = "cpu", choice.library.flavor
    fitting = [x for x in all_libraries() if x.fits(choice.torch) and x.flavor in flavors]
    paths = [each.path for each in (*fitting, choice.library)]
    paths += [each.companion for each in fitting if each.flavor != "cpu"]
    paths += package_files("lib/libopwheel_cpu_onnxruntime.*")
    libraries = {path.name: (str(path), "opwheel/lib") for path in paths}
    data = [(str(path), "opwheel") for path in (*package_files("matrix.json"), SNAPSHOT)]
    return list(libraries.values()), data
