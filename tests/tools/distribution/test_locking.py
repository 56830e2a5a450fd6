import hashlib
import json
import shutil

import pytest

from support.processes import output_of, run

USE = """
import json, opwheel, torch
from importlib import metadata
from opwheel import ops

assert ops.ind2ptr(torch.tensor([0, 2]), 3).tolist() == [0, 1, 1, 2]
names = sorted(each.name for each in metadata.distributions() if "opwheel" in each.name)
print(json.dumps([opwheel.library_path().name, names]))
"""


@pytest.fixture
def without_compiler(project):
    """Runs a command with nothing on the PATH but the project's environment and uv."""
    (project / "bin").mkdir()
    (project / "bin/uv").symlink_to(shutil.which("uv"))
    path = f"{project}/.venv/bin:{project}/bin"
    unset = dict(CC=None, CXX=None, VIRTUAL_ENV=None, PYTHONPATH=None)

    def start(*command, **variables):
        return run(*command, cwd=project, PATH=path, OPWHEEL_NO_BUILD=1, **unset, **variables)

    return start


def assert_has_the_hashes(lock, project):
    for pattern in "opwheel-*.whl", "opwheel_cu130-*.whl":
        (wheel,) = (project / "wheels").glob(pattern)
        assert hashlib.sha256(wheel.read_bytes()).hexdigest() in lock.read_text()


def test_with_pip_compile(project, without_compiler):
    output_of(run("uv", "venv", "--python", "3.10", ".venv", cwd=project))
    output_of(without_compiler("uv", "pip", "install", "pip", "pip-tools"))
    # The smallest torch.
    others = ["torch==1.11.0", "filelock", "ninja"]
    output_of(without_compiler("pip", "download", "--dest", "wheels", *others))

    output_of(without_compiler("/bin/sh", "-e", "lock_with_pip.sh"))
    assert_has_the_hashes(project / "requirements.txt", project)
    used = json.loads(output_of(without_compiler("python", "-c", USE)))
    assert used == ["libopwheel_cpu_torch1_11_oldabi.so", ["opwheel", "opwheel-cu130"]]


def test_with_uv(project, without_compiler):
    python = shutil.which("python3.11")
    output_of(without_compiler("/bin/sh", "-e", "lock_with_uv.sh", UV_PYTHON=python))
    assert "opwheel_cu130-" in (project / "uv.lock").read_text()
    used = json.loads(output_of(without_compiler("python", "-c", USE)))
    assert used == ["libopwheel_cu130_stable.so", ["opwheel", "opwheel-cu130"]]
