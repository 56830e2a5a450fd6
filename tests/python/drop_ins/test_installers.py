"""The drop-ins under pip, pip-compile and uv, beside an index that has the originals' names."""

import email
import json
import shlex
import shutil
import site
import sys
import venv
import zipfile
from pathlib import Path

import pytest

from opwheel._base.drop_ins import RELEASES, distribution_of, version_of, wheel_of
from support.drop_ins import FOLDER
from support.paths import ROOT
from support.processes import output_of, run

PINS = [f"{distribution_of(package)}=={release}" for package, release in RELEASES.items()]
OURS = {f"{distribution_of(package)}=={version_of(package)}" for package in RELEASES}
UV = Path(sys.executable).with_name("uv")


def publish(index, name, version, requires=()):
    """A wheel with nothing in it."""
    page, stem = index / name, f"{name.replace('-', '_')}-{version}"
    page.mkdir(parents=True)
    with zipfile.ZipFile(page / f"{stem}-py3-none-any.whl", "w") as wheel:
        fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        fields += [f"Requires-Dist: {each}" for each in requires]
        wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(fields))
        form = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any"
        wheel.writestr(f"{stem}.dist-info/WHEEL", form)
        wheel.writestr(f"{stem}.dist-info/RECORD", "")
    (page / "index.html").write_text(f'<a href="{stem}-py3-none-any.whl">{stem}</a>')


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")
    for package, release in RELEASES.items():
        publish(folder, distribution_of(package), release)
    for name in "torch", "filelock", "ninja", "scipy":
        publish(folder, name, "99")
    publish(folder, "some-model", "1", PINS)
    return folder.as_uri()


@pytest.fixture
def python(tmp_path):
    """Of an environment that sees this one's packages, opwheel and torch among them."""
    venv.create(tmp_path / "env", symlinks=True)
    (packages,) = tmp_path.glob("env/lib/python*/site-packages")
    (packages / "outer.pth").write_text("\n".join(site.getsitepackages()))
    return tmp_path / "env/bin/python"


@pytest.mark.parametrize("package", RELEASES)
def test_the_metadata_says_whose_it_is(package):
    with zipfile.ZipFile(FOLDER / wheel_of(package)) as wheel:
        (name,) = (each for each in wheel.namelist() if each.endswith("/METADATA"))
        fields = email.message_from_bytes(wheel.read(name))
    assert "opwheel's stand-in" in fields["Summary"] and "not the original" in fields["Summary"]
    assert fields.get_all("Requires-Dist")[0].startswith("opwheel>=")
    assert fields.get_all("Classifier") == ["Private :: Do Not Upload"]


def test_pip_meets_a_project_s_pins_with_them(python, index):
    pip = python, "-m", "pip", "--isolated", "--disable-pip-version-check"
    output_of(run(*pip, "install", "--index-url", index, "-f", FOLDER, "some-model"))
    assert set(output_of(run(*pip, "list", "--format=freeze")).split()) >= OURS
    assert output_of(run(*pip, "check")) == "No broken requirements found."
    report = json.loads(output_of(run(python, "-m", "opwheel", "doctor", "--json")))
    assert {report["upstream"][package] for package in RELEASES} == {"opwheel's stand-in"}
    assert (report["advice"], report["problem"]) == ([], None)


def test_the_doctor_s_command_gives_geometric_what_it_lacks(python, index):
    before = output_of(run(python, "-m", "opwheel", "doctor"))
    assert "lacks what opwheel can give it" in before and "No problem found" not in before
    assert "pyg_lib, for NeighborLoader, knn, radius, fps and SplineConv: not installed" in before
    (command,) = (line for line in before.splitlines() if "pip install" in line)
    words = shlex.split(command.replace("<the folder that `make drop-ins` writes>", str(FOLDER)))
    output_of(run(*words, "--index-url", index))
    assert output_of(run(python, "-m", "opwheel", "doctor")).endswith("No problem found.")


@pytest.mark.parametrize(
    "locker",
    [
        [sys.executable, "-m", "piptools", "compile", "--strip-extras"],
        [UV, "pip", "compile", "--no-cache", "--python", sys.executable],
    ],
    ids=["pip-compile", "uv"],
)
def test_a_lock_has_them(locker, index, python, tmp_path):
    wheel = shutil.copy(*ROOT.glob("build/dev/dist/*.whl"), tmp_path)
    (tmp_path / "requirements.in").write_text(f"opwheel @ {Path(wheel).as_uri()}\nsome-model")
    sources = "--index-url", index, "-f", FOLDER
    lock = "--generate-hashes", "--output-file", "requirements.txt", "requirements.in"
    output_of(run(*locker, *sources, *lock, cwd=tmp_path))
    assert set((tmp_path / "requirements.txt").read_text().split()) >= OURS

    uv = "--no-cache", "--python", python
    install = "install", "--require-hashes", "-r", "requirements.txt"
    output_of(run(UV, "pip", *install, *uv, *sources, cwd=tmp_path))
    assert set(output_of(run(UV, "pip", "freeze", *uv)).split()) >= OURS
    output_of(run(UV, "pip", "check", *uv))
