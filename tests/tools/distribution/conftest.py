"""The wheels, as a downstream project meets them. Needs pip's index, uv and Python 3.10."""

import shutil
from pathlib import Path

import pytest

from support.manual import write_blocks


def pytest_addoption(parser):
    parser.addoption("--wheels", type=Path, action="append", required=True, help="their folders")


@pytest.fixture
def project(request, tmp_path):
    """The docs' files, and the folder of wheels that they expect."""
    (tmp_path / "wheels").mkdir()
    for folder in request.config.getoption("--wheels"):
        for file in folder.glob("opwheel*"):
            shutil.copy(file, tmp_path / "wheels")
    write_blocks("wheels.md", tmp_path)
    yield tmp_path
    # With torch it takes gigabytes.
    shutil.rmtree(tmp_path)
