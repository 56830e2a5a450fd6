"""The wheels that `make drop-ins` has written."""

import zipfile

from opwheel._base.drop_ins import RELEASES, wheel_of
from support.paths import ROOT

FOLDER = ROOT / "dist/drop-in"


def unpacked(folder, packages=RELEASES):
    """A folder for PYTHONPATH, as pip would fill it."""
    for package in packages:
        with zipfile.ZipFile(FOLDER / wheel_of(package)) as wheel:
            wheel.extractall(folder)
    return folder
