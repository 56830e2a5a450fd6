import os

import pytest
import torch

# These need another library or another package, and so run only when they are named.
collect_ignore = ["test_pinned.py", "test_torchvision.py"]


@pytest.fixture(scope="session", autouse=True)
def cold_cache(tmp_path_factory):
    """A graph from an earlier run would hide a change to a fake kernel or a gradient."""
    own = tmp_path_factory.getbasetemp()
    of_this_run = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TORCHINDUCTOR_CACHE_DIR", str(of_this_run / "inductor"))
        yield


@pytest.fixture(autouse=True)
def nothing_compiled_yet():
    torch.compiler.reset()


@pytest.fixture
def host_program(request):
    return request.config.getoption("--host") or pytest.fail(
        "pass --host, as `make test-compile` does"
    )
