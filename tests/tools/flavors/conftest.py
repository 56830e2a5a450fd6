"""The CUDA flavors' wheels, as nvcc built them. None of these tests needs a GPU."""

import os
from pathlib import Path

import pytest

from support.wheels import flavor_wheels


def pytest_addoption(parser):
    parser.addoption("--flavor-wheels", type=Path, required=True, help="the folder that has them")
    parser.addoption("--complete", action="store_true", help="they are to have the whole matrix")


def pytest_generate_tests(metafunc):
    if "flavor" in metafunc.fixturenames:
        built = flavor_wheels(metafunc.config.getoption("--flavor-wheels"))
        metafunc.parametrize("flavor", list(built), scope="module")


@pytest.fixture(scope="session")
def wheels(request):
    return flavor_wheels(request.config.getoption("--flavor-wheels"))


@pytest.fixture(scope="session")
def cache():
    return Path(os.environ.get("OPWHEEL_CACHE") or pytest.fail("run `make test-cuda`"))
