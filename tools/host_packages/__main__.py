"""Builds the Maven or the NuGet packages from wheels, one for each platform and flavor."""

from __future__ import annotations

import argparse
import shutil
import tempfile
from pathlib import Path

from . import dotnet, java
from .natives import Order, natives_by_flavor

BUILDERS = {"java": (java.build, "mvn"), "dotnet": (dotnet.build, "dotnet")}


def main() -> None:
    parser = argparse.ArgumentParser(prog="host_packages", description=__doc__)
    parser.add_argument("host", choices=BUILDERS)
    parser.add_argument("wheels", nargs="+", metavar="WHEEL", type=Path)
    parser.add_argument("--output", type=Path, required=True, help="a repository or feed folder")
    parser.add_argument("--home", default="", help="the repository's address, for a registry")
    parser.add_argument("--strict", action="store_true", help="treat warnings as errors")
    arguments = parser.parse_args()
    build, tool = BUILDERS[arguments.host]
    if not shutil.which(tool):
        parser.error(f"this needs {tool} on the PATH")
    natives = natives_by_flavor(arguments.wheels)
    order = Order(natives, arguments.output.absolute(), arguments.home, arguments.strict)
    with tempfile.TemporaryDirectory() as folder:
        build(order, Path(folder, "project"))


if __name__ == "__main__":
    main()
