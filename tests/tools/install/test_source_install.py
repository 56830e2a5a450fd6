"""Installs from source as a user would, into new environments. Needs pip's index, and git."""

import json
import shlex
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
import torch

from support.paths import ROOT
from support.processes import output_of, run

TORCH = Path(torch.__file__).parent
STABLE, PINNED = "libopwheel_cpu_stable.so", "libopwheel_cpu_torch2_10.so"
USE = "from opwheel import ops; import torch; print(ops.ind2ptr(torch.tensor([0, 2]), 3).tolist())"


@pytest.fixture
def source(tmp_path):
    """The working tree, without what git ignores."""
    folder = tmp_path / "source code"
    names = output_of(
        run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    )
    for name in names.splitlines():
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    return folder


@pytest.fixture
def python(tmp_path):
    output_of(run(sys.executable, "-m", "venv", tmp_path / "venv"))
    yield tmp_path / "venv/bin/python"
    # With torch it takes gigabytes.
    shutil.rmtree(tmp_path / "venv")


def site_packages(python):
    return next(python.parents[1].glob("lib/python*/site-packages"))


def installed_files(python):
    """Those for torch. Every install has the one for onnxruntime."""
    first, *others = sorted(x.name for x in (site_packages(python) / "opwheel/lib").iterdir())
    assert first == "libopwheel_cpu_onnxruntime.so"
    return others


def install(python, *arguments, **variables):
    output_of(run(python, "-m", "pip", "install", "--no-cache-dir", *arguments, **variables))
    return installed_files(python)


def test_from_git_with_no_torch_beforehand(source, python):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in ["init"], ["add", "."], ["commit", "--message", "All"]:
        output_of(run(*git, *command, cwd=source))
    assert install(python, f"git+{source.as_uri()}") == [STABLE]
    assert output_of(run(python, "-c", USE)) == "[0, 1, 1, 2]"

    # The command that the doctor gives for a damaged library works. With a torch now installed, it
    # builds that torch's pin too.
    (site_packages(python) / "opwheel/lib" / STABLE).write_bytes(b"damaged")
    problem = json.loads(run(python, "-m", "opwheel", "doctor", "--json").stdout)["problem"]
    output_of(run(*shlex.split(problem.partition("To mend this, run: ")[2])))
    output_of(run(python, "-m", "opwheel", "doctor"))
    libraries = installed_files(python)
    assert len(libraries) == 2
    pinned = site_packages(python) / "opwheel/lib" / libraries[1]
    assert output_of(run(python, "-c", USE, OPWHEEL_LIBRARY=pinned)) == "[0, 1, 1, 2]"


def test_from_the_sdist_with_a_named_libtorch(source, python, tmp_path):
    build = f"import scikit_build_core.build as b; print(b.build_sdist({str(tmp_path)!r}))"
    sdist = tmp_path / output_of(run(sys.executable, "-c", build, cwd=source)).splitlines()[-1]
    assert install(python, "--no-deps", sdist, OPWHEEL_LIBTORCH=TORCH) == [STABLE, PINNED]
    assert output_of(run(python, "-m", "opwheel", "path", "--libtorch", TORCH)).endswith(PINNED)


def test_named_folder_that_is_no_libtorch(source, python, tmp_path):
    result = run(python, "-m", "pip", "install", "--no-deps", source, OPWHEEL_LIBTORCH=tmp_path)
    assert result.returncode != 0
    assert f"{tmp_path} is not a libtorch folder" in result.stdout + result.stderr


def test_fetched_wheel_is_hash_checked(python, tmp_path):
    wheels = json.loads((ROOT / "tools/matrix.json").read_text())["pins"]["2.10"]["wheels"]
    (tmp_path / "links").mkdir()
    for wheel in wheels.values():
        with zipfile.ZipFile(
            tmp_path / f"links/torch-2.10.0-py3-none-{wheel['tag']}.whl", "w"
        ) as file:
            file.writestr("torch/include/forged.h", "")
    settings = dict(
        PIP_NO_INDEX=1, PIP_FIND_LINKS=tmp_path / "links", OPWHEEL_CACHE=tmp_path / "cache"
    )
    result = run(python, ROOT / "tools", "libtorch", **settings)
    assert result.returncode == 1
    assert "DO NOT MATCH THE HASHES" in result.stderr
    left = {path.name for path in (tmp_path / "cache/libtorch").glob("*/*")}
    assert left <= {"lock"}
