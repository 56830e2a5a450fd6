"""Installs built wheels as a user would, into an environment that has no torch."""

import re
import sys
import venv
import zipfile

import opwheel
from support.paths import ROOT
from support.processes import output_of, run


class BareEnvironment:
    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.python = folder / "bin/python"
        (self.site_packages,) = folder.glob("lib/python*/site-packages")
        self.lib = self.site_packages / "opwheel/lib"

    def pip(self, *arguments):
        # Without an index, since the names there are not ours.
        command = [sys.executable, "-m", "pip", "--python", self.python, *arguments]
        return output_of(run(*command, PIP_NO_INDEX=1))

    def install(self, *wheels):
        self.pip("install", "--no-deps", *wheels)
        return self

    def opwheel(self, *arguments):
        return run(self.python, "-m", "opwheel", *arguments)


def of_another_version(wheel, version, folder):
    """A copy that gives that version, in its names, its metadata and its libraries."""
    own = opwheel.__version__
    assert len(version) == len(own)
    copy = folder / wheel.name.replace(own, version)
    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(copy, "w") as target:
        for name in source.namelist():
            content = source.read(name).replace(own.encode(), version.encode())
            if name.endswith("/RECORD"):
                # Else the libraries would count as damaged.
                content = re.sub(rb"sha256=[^,]*", b"", content)
            target.writestr(name.replace(own, version), content)
    return copy


def hosts_wheel():
    (wheel,) = ROOT.glob("build/hosts/dist/opwheel-*.whl")
    return wheel


def flavor_wheels(folder=ROOT / "build/cuda/dist"):
    """By flavor. The default is where `make test-cuda` builds them."""
    wheels = sorted(folder.glob("opwheel_cu*.whl"))
    assert wheels, f"{folder} has no wheel of a flavor"
    return {wheel.name.split("-")[0].removeprefix("opwheel_"): wheel for wheel in wheels}
